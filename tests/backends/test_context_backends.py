"""Persistent interpreters need FIFOs and helper processes, which every backend must give them."""

import contextlib

from support.contexts import Box
from support.hutch import output_of
from support.server import Server


def test_each_call_has_its_own_output_and_r_answers(box):
    config = {"policy": box.policy, "pools": []}
    with Server(box.hutch, config=config) as server, contextlib.closing(Box(server)) as call:
        call("while :; do echo job; : > beat; sleep 0.05; done &", "bash")
        wait = "for n in 1 2; do rm -f beat; until [ -e beat ]; do sleep 0.05; done; done"
        assert output_of(call(f"{wait}; echo mine", "bash")) == "mine\n"
        assert [output_of(call(f"print({n})")) for n in range(3)] == ["0\n", "1\n", "2\n"]
        call("x <- 41", "r")
        assert call.value("x + 1", "r") == "[1] 42"
