"""Loading rules, and `hutch policy check`. Nothing here opens a connection."""

import json

import pytest
from support import net

RULE = {"host": "api.example.com", "methods": ["GET"], "paths": ["/repos/acme"]}


def shown(hutch, *flags):
    done = hutch("policy", "show", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    "flag, cause",
    [
        ("--allow=https://example.com", "no scheme"),
        ("--allow=*example.com", "a wildcard is"),
        ("--allow=example.com:0", "a port is"),
        ("--allow=010.0.0.1", "write this address as 8.0.0.1"),
        ("--host=a.test=10.0.0.1:1", "NAME:PORT"),
        ("--host=a.test:1=b.test:1", "IP address"),
        ("--credential=a.test=sk-the-secret", "the source must be"),
        ("--credential=*=env:K", "every host"),
        ("--credential=a.test=env:K,header=Host", "cannot be set"),
        ("--credential=a.test=env:K,format=Bearer", "{} once"),
        ("--credential=a.test=vault:secret/x", "PATH#FIELD"),
        ("--credential=a.test=vault:secret/..?version=1#a", "PATH#FIELD"),
        ("--credential=a.test=vault:secret/x?version=1 2#a", "expected a query"),
        ("--proxy=socks5://a.test:1", "http://"),
        ("--ca-file=/dev/null", "no certificate"),
        ("--pypi-index=file:///tmp", "http"),
    ],
)
def test_malformed_flags_are_errors(hutch, flag, cause):
    done = hutch("run", flag, "-c", "print(1)")
    assert (done.returncode, done.stdout) == (125, "") and cause in done.stderr
    assert "sk-the-secret" not in done.stderr


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"method": ["GET"]}, 'did you mean "methods"'),
        ({"methods": []}, "1 to 64"),
        ({"methods": "GET"}, "a list"),
        ({"methods": ["get"]}, "capitals"),
        ({"paths": None}, "a list"),
        ({"paths": ["repos"]}, "plain path"),
        ({"paths": ["/repos/*"]}, "no *"),
        ({"paths": ["/repos/%2e%2e"]}, "plain path"),
        ({"host": ""}, "a host name"),
    ],
)
def test_malformed_rules_are_errors(hutch, change, cause):
    done = hutch("policy", "show", *net.policy(hutch, network={"allow": [{**RULE, **change}]}))
    assert done.returncode == 125 and "network.allow" in done.stderr and cause in done.stderr


def test_a_credential_flag_allows_its_host_only_if_no_rule_names_it(hutch):
    flag = "--credential=api.example.com=env:K"
    assert shown(hutch, flag)["network"]["allow"] == ["api.example.com:443"]
    later = shown(hutch, flag, "--allow=api.example.com:8443")
    assert later["network"]["allow"] == ["api.example.com:8443"]
    for rule in (RULE, {**RULE, "host": "*.example.com"}):
        earlier = shown(hutch, *net.policy(hutch, network={"allow": [rule]}), flag)
        assert earlier["network"]["allow"] == [rule]
    assert shown(hutch, *net.policy(hutch, **earlier)) == earlier


def test_check_explains(hutch):
    flags = net.policy(
        hutch,
        network={"allow": [RULE, "*", "db:5432"], "hosts": {"db:5432": "10.0.0.5:5432"}},
        credentials=[{"host": "api.example.com", "from": "env:API_TOKEN"}],
    )

    def check(*words):
        done = hutch("policy", "check", *flags, *words)
        return done.returncode, done.stdout

    code, text = check("https://api.example.com/repos/acme/issues")
    assert code == 0 and '"paths":["/repos/acme"]' in text and "from env:API_TOKEN" in text
    code, text = check("-X", "DELETE", "https://api.example.com/repos/acme")
    assert code == 126 and text.startswith("denied:") and '"DELETE"' in text
    assert "pinned to 10.0.0.5:5432" in check("postgres://db:5432/app")[1]
    assert "Add --allow example.com:22" in check("example.com:22")[1]
    for host in ("169.254.169.254", "0xa9fea9fe", "[::ffff:a9fe:a9fe]", "[64:ff9b::a9fe:a9fe]"):
        code, text = check(f"http://{host}/latest")
        assert code == 126 and "cloud metadata" in text
    assert json.loads(check("--json", "https://example.com")[1])["rule"] == "*"
    assert check("https://a@b/")[0] == 125
