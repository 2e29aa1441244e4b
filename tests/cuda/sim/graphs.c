/* Graphs: capture, cloning, instantiation, updates and launches. A node's id is its graph's, times 2^32, plus its
 * number. */
#include "sim.h"

static _Thread_local CUgraph captured;
static struct {
    CUcontext context;
    bool is_spoilt;
} capture; /* one at a time */

static void announce(CUpti_CallbackId event, CUpti_GraphData data) {
    announce_resource(event, context_current(), &data);
}

static void *new_graph(void) {
    static _Atomic uint32_t last_id;
    CUgraphExec room = calloc(1, sizeof *room);
    room->graph.id = ++last_id;
    return room;
}

static void add_node(CUgraph graph, struct CUgraphNode_st content, CUgraphNode original) {
    sim_require(graph->node_count < COUNT_OF(graph->nodes), "graphs are small");
    CUgraphNode node = &graph->nodes[graph->node_count];
    *node = content;
    node->id = (uint64_t)graph->id << 32 | graph->node_count++;
    announce(original ? CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED : CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
             (CUpti_GraphData){graph, .node = node, .originalNode = original, .nodeType = node->type});
}

bool capture_take(const struct work *work) {
    const CUgraphNodeType type = work->kernel ? CU_GRAPH_NODE_TYPE_KERNEL : CU_GRAPH_NODE_TYPE_MEMCPY;
    if (captured)
        add_node(captured, (struct CUgraphNode_st){.type = type, .work = *work}, NULL);
    return captured;
}

bool capture_spoil(CUcontext context) {
    capture.is_spoilt |= capture.context == context;
    return capture.context == context;
}

static CUresult switch_capture(CUpti_CallbackId call, CUgraph graph) {
    struct call_frame frame;
    call_enter(&frame, call, NULL, NULL);
    pthread_mutex_lock(&sim_mutex);
    const bool was_spoilt = capture.is_spoilt;
    capture.context = graph ? context_current() : NULL;
    capture.is_spoilt = false;
    captured = graph;
    pthread_mutex_unlock(&sim_mutex);
    return call_leave(&frame, was_spoilt ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS);
}

CUgraph gpu_begin_capture(void) {
    switch_capture(CALL(cuStreamBeginCapture_v2), new_graph());
    return captured;
}

CUresult gpu_end_capture(void) {
    return switch_capture(CALL(cuStreamEndCapture), NULL);
}

/* An executable has its child graphs' nodes in their place. */
static void clone_nodes(CUgraph to, CUgraph from, bool flattens) {
    for (CUgraphNode node = from->nodes; node < from->nodes + from->node_count; node++) {
        const size_t first = to->node_count;
        if (node->child && flattens)
            clone_nodes(to, node->child, true);
        else
            add_node(to, *node, node);
        for (size_t i = first; i < to->node_count; i++)
            to->nodes[i].is_from_device |= node->type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
    }
}

CUgraph gpu_clone_graph(CUgraph graph) {
    CUgraph clone = new_graph();
    clone_nodes(clone, graph, false);
    return clone;
}

CUgraph gpu_nest_graph(CUgraph child, CUgraphNodeType type) {
    CUgraph graph = new_graph();
    add_node(graph, (struct CUgraphNode_st){.type = type, .child = child}, NULL);
    return graph;
}

CUgraphExec gpu_instantiate(CUgraph graph) {
    CUgraphExec executable = NULL;
    const cuGraphInstantiateWithFlags_params arguments = {&executable, graph, 0};
    struct call_frame frame;
    call_enter(&frame, CALL(cuGraphInstantiateWithFlags), &arguments, NULL);
    executable = new_graph();
    clone_nodes(&executable->graph, graph, true);
    pthread_mutex_lock(&sim_mutex);
    executable->is_seen_by_replay = profiler_is_running(context_current());
    pthread_mutex_unlock(&sim_mutex);
    call_leave(&frame, CUDA_SUCCESS);
    return executable;
}

void gpu_update_graph(CUgraphExec executable, CUgraph graph) {
    const cuGraphExecUpdate_v2_params arguments = {executable, graph, NULL};
    struct call_frame frame;
    call_enter(&frame, CALL(cuGraphExecUpdate_v2), &arguments, NULL);
    for (size_t i = 0; i < graph->node_count; i++)
        executable->graph.nodes[i].work = graph->nodes[i].work;
    call_leave(&frame, CUDA_SUCCESS);
}

void gpu_update_node(CUgraphExec executable, CUgraph graph) {
    const CUDA_KERNEL_NODE_PARAMS kernel = {.func = graph->nodes[0].work.kernel};
    const cuGraphExecKernelNodeSetParams_v2_params arguments = {executable, &executable->graph.nodes[0], &kernel};
    struct call_frame frame;
    call_enter(&frame, CALL(cuGraphExecKernelNodeSetParams_v2), &arguments, NULL);
    executable->graph.nodes[0].work = graph->nodes[0].work;
    call_leave(&frame, CUDA_SUCCESS);
}

static CUresult submit_nodes(CUgraphExec executable, uint32_t correlation) {
    LOCKED;
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; i < executable->graph.node_count && result == CUDA_SUCCESS; i++) {
        struct work work = executable->graph.nodes[i].work;
        work.correlation = executable->graph.nodes[i].is_from_device ? 0 : correlation;
        work.graph_node = executable->graph.nodes[i].id;
        work.executable = executable;
        result = work_submit(work);
    }
    return result;
}

CUresult gpu_launch_graph(CUpti_CallbackId call, CUgraphExec executable) {
    const cuGraphLaunch_params arguments = {executable, NULL};
    struct call_frame frame;
    call_enter(&frame, call, &arguments, NULL);
    return call_leave(&frame, submit_nodes(executable, frame.data.correlationId));
}

void gpu_destroy_graph(CUgraph graph) {
    announce(CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING, (CUpti_GraphData){.graph = graph});
    free(graph);
}

void gpu_destroy_executable(CUgraphExec executable) {
    announce(CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING, (CUpti_GraphData){.graphExec = executable});
    free(executable);
}

CUptiResult cuptiGetGraphId(CUgraph graph, uint32_t *id) {
    ANSWER(id, graph->id);
}

CUptiResult cuptiGetGraphExecId(CUgraphExec executable, uint32_t *id) {
    ANSWER(id, executable->graph.id);
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *id) {
    ANSWER(id, node->id);
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) {
    ANSWER(type, node->type);
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS *kernel) {
    ANSWER(&kernel->func, node->work.kernel);
}

CUresult cuGraphKernelNodeGetAttribute(CUgraphNode node, UNUSED CUkernelNodeAttrID attribute,
                                       CUkernelNodeAttrValue *value) {
    ANSWER(&value->clusterDim.x, strcmp(node->work.kernel->name, "clustered") == 0 ? 2 : 0);
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *child) {
    ANSWER(child, node->child);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    for (size_t i = 0; nodes && i < *count && i < graph->node_count; i++)
        nodes[i] = &graph->nodes[i];
    ANSWER(count, graph->node_count);
}
