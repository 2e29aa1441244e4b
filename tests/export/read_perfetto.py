"""Reads protoc's text form of a trace from stdin by Perfetto's rules, and prints what a viewer would show as JSON."""
import ast
import collections
import json
import sys


def parse(lines):
    message = collections.defaultdict(list)
    for line in lines:
        name, _, value = line.strip().partition(" ")
        if name == "}":
            break
        assert not name[0].isdigit(), f"field {name} is not in the schema"
        if value.startswith('"'):
            value = ast.literal_eval("b" + value).decode()
        elif value == "{":
            value = parse(lines)
        elif not value.startswith("TYPE_"):
            value = json.loads(value)
        message[name.rstrip(":")].append(value)
    return message


def one(message, *names):
    return next((message[name][0] for name in names if name in message), None)


def details_of(event):
    for detail in event["debug_annotations"]:
        text = texts.get(("debug_annotation_string_values", one(detail, "string_value_iid")))
        name = texts["debug_annotation_names", one(detail, "name_iid")]
        yield name, text or one(detail, "uint_value", "double_value")


texts, tracks, events, pids = {}, {}, [], []
for packet in parse(sys.stdin)["packet"]:
    for data in packet["interned_data"]:
        texts.update({(kind, one(text, "iid")): one(text, "name", "str") for kind in data for text in data[kind]})
    for track in packet["track_descriptor"]:
        assert all(parent in tracks for parent in track["parent_uuid"])
        owner = one(track, "process", "thread") or {}
        tracks[one(track, "uuid")] = one(track, "name") or one(owner, "process_name", "thread_name", "tid")
        pids += [one(process, "pid") for process in track["process"]]
    for event in packet["track_event"]:
        item = dict(details_of(event), start=one(packet, "timestamp"), track=tracks[one(event, "track_uuid")])
        if "name_iid" in event:
            item["name"] = texts["event_names", one(event, "name_iid")]
            item["category"] = texts["event_categories", one(event, "category_iids")]
        events.append((item, event))

slices, counters, flows = [], collections.defaultdict(list), {}
stacks = collections.defaultdict(list)
for item, event in sorted(events, key=lambda pair: pair[0]["start"]):
    kind, stack = one(event, "type"), stacks[one(event, "track_uuid")]
    if kind == "TYPE_COUNTER":
        counters[item["track"]].append(one(event, "double_counter_value"))
    elif kind == "TYPE_SLICE_END":
        closed = stack.pop()
        closed["duration"] = item["start"] - closed["start"]
    else:
        item.update(duration=0, inside="/".join(outer["name"] for outer in stack))
        flows.update({flow: item for flow in event["flow_ids"]})
        for flow in event["terminating_flow_ids"]:
            item["call"] = flows.pop(flow)
        slices.append(item)
        if kind == "TYPE_SLICE_BEGIN":
            stack.append(item)
assert not flows and not any(stacks.values())

if sys.argv[1:] == ["totals"]:
    kernels = [item for item in slices if item["category"] == "kernel"]
    for name in {item["name"] for item in kernels}:
        own = [item for item in kernels if item["name"] == name]
        print(name, len(own), sum(item["duration"] for item in own if "serialised" not in item), sep="|")
else:
    json.dump({"slices": slices, "counters": counters, "pids": pids}, sys.stdout)
