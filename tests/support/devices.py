"""Specifications of the Container Device Interface."""

import json


def node(path, source="/dev/zero", **more):
    return {"deviceNodes": [{"path": path, "hostPath": str(source), **more}]}


def describe(hutch, devices, kind="acme.test/gpu", file="acme.json", **common):
    """`devices` has the edits of each, by name."""
    entries = [{"name": name, "containerEdits": edits} for name, edits in devices.items()]
    spec = {"cdiVersion": "0.6.0", "kind": kind, "devices": entries, "containerEdits": common}
    hutch.env["HUTCH_CDI_PATH"] = str(hutch.write(f"cdi/{file}", json.dumps(spec)).parent)
    return hutch
