#!/bin/sh
# Writes what the kernel's driver would show under /sys for a machine with two equal GPUs.
# usage: make-topology.sh FOLDER CHIP
set -eu
folder=$1
case $2 in
gfx90a) chip="gfx_target_version 90010 wave_front_size 64 simd_per_cu 4 max_waves_per_simd 8 simd_count 32" ;;
gfx1100) chip="gfx_target_version 110000 wave_front_size 32 simd_per_cu 2 max_waves_per_simd 16 simd_count 16" ;;
gfx803) chip="gfx_target_version 80003 wave_front_size 64 simd_per_cu 4 max_waves_per_simd 10 simd_count 32" ;;
esac

# usage: put FILE "NAME VALUE..."
put() {
    mkdir -p "$(dirname "$folder/$1")"
    echo "$2" | xargs -n 2 >"$folder/$1"
}

put generation_id 1
put system_properties "platform_oem 0 platform_id 0 platform_rev 0"
put nodes/0/gpu_id 0
put nodes/0/properties "cpu_cores_count 1 simd_count 0 mem_banks_count 1 caches_count 0 io_links_count 2
    p2p_links_count 0 cpu_core_id_base 0 max_engine_clk_ccompute 3000"
put nodes/0/mem_banks/0/properties "heap_type 0 size_in_bytes 17179869184 flags 0 width 64 mem_clk_max 3200"
for node in 1 2; do
    put "nodes/0/io_links/$((node - 1))/properties" "type 2 node_from 0 node_to $node weight 20 flags 3"
    put "nodes/$node/gpu_id" "$((4241 + node))"
    put "nodes/$node/properties" "$chip cpu_cores_count 0 mem_banks_count 1 caches_count 2 io_links_count 1
        p2p_links_count 0 simd_id_base 2147487744 lds_size_in_kb 64 array_count 2 simd_arrays_per_engine 1
        cu_per_simd_array 4 max_slots_scratch_cu 32 vendor_id 4098 device_id 1 location_id $((node * 256)) domain 0
        drm_render_minor $((127 + node)) num_sdma_engines 0 num_cp_queues 24 max_engine_clk_fcompute 1700
        fw_version 200 capability 8832 sdma_fw_version 24 unique_id $node num_xcc 1 num_gws 64"
    put "nodes/$node/mem_banks/0/properties" "heap_type 1 size_in_bytes 4294967296 flags 0 width 4096 mem_clk_max 1600"
    put "nodes/$node/io_links/0/properties" "type 2 node_from $node node_to 0 weight 20 flags 1"
    for level in 1 2; do
        put "nodes/$node/caches/$((level - 1))/properties" "processor_id_low 2147487744 level $level size 16
            cache_line_size 64 type 9"
    done
done
