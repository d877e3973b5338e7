"""A preset changes defaults only, wherever it stands, and within a server's `max`."""

import json
import os

import pytest
from policy.test_loading import refusal, show
from support.server import Server

WORK = {
    "preset": "work",
    "timeout_s": 1800,
    "processes": 2048,
    "toolchains": "caller",
    "debug": True,
}


def test_work(hutch):
    shown = show(hutch, "--preset", "work")
    assert shown.items() >= WORK.items()
    assert (shown["cpus"], shown["disk_mb"]) == (len(os.sched_getaffinity(0)), 10240)
    half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 21
    assert 512 < shown["memory_mb"] <= min(4096, half)
    assert hutch("exec", "--preset", "work", "--", "true").returncode == 0


@pytest.mark.parametrize(
    ("file", "flags"),
    [
        ({}, "--preset work --memory 512"),
        ({}, "--memory 512 --preset work"),
        ({"memory_mb": 512}, "--preset work"),
        ({"preset": "work"}, "--memory 512"),
        ({"memory_mb": 512, "preset": "work"}, ""),
    ],
)
def test_a_given_key_wins_even_at_its_plain_default(hutch, file, flags):
    shown = show(hutch, "--policy", "/dev/stdin", *flags.split(), input=json.dumps(file))
    assert shown.items() >= {**WORK, "memory_mb": 512}.items()


def test_what_is_shown_loads_as_the_same_policy(hutch):
    shown = show(hutch, "--preset", "work", "--toolchains", "system", "--timeout", "none")
    assert show(hutch, "--policy", "/dev/stdin", input=json.dumps(shown)) == shown


def test_an_unknown_preset(hutch):
    assert "--preset: expected work" in refusal(hutch, "--preset", "play")


@pytest.mark.parametrize(
    ("config", "asked", "expected"),
    [
        ({"policy": {"preset": "work"}}, {}, WORK),
        ({"policy": {"preset": "work"}, "max": {"processes": 200}}, {}, {**WORK, "processes": 200}),
        ({"policy": {"preset": "work"}}, {"preset": None}, {"processes": 128, "timeout_s": 30}),
        (
            {"max": {"processes": 200}},
            {"preset": "work"},
            {
                "processes": 200,
                "memory_mb": 512,
                "timeout_s": 120,
                "toolchains": "system",
                "debug": False,
            },
        ),
        ({"max": {"preset": "work"}}, {}, {"processes": 128, "toolchains": "system"}),
        ({"max": {"preset": "work"}}, {"preset": "work", "cpus": 0.5}, {**WORK, "cpus": 0.5}),
        (
            {"policy": {"processes": 99, "toolchains": "system"}, "max": {"preset": "work"}},
            {"preset": "work"},
            {**WORK, "processes": 99, "toolchains": "system"},
        ),
    ],
)
def test_on_a_server(hutch, config, asked, expected):
    with Server(hutch, config=config) as server:
        box = server.request("POST", "/v1/sandboxes", {"policy": asked}).expect(201)
        recorded = next(record["policy"] for record in hutch.audit() if "policy" in record)
        assert {key: recorded[key] for key in expected} == expected
        assert server.run("print(1)", box["id"], policy=asked)["stdout"] == "1\n"
        beyond = {"code": "", "policy": {"preset": "work", "processes": 2049}}
        assert "max.processes" in str(server.request("POST", "/v1/run", beyond).expect(403))
