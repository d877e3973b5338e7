"""`--allow @NAME`."""

import json

import pytest
from support import images, net
from support.e2b import KEY, Box
from support.hutch import output_of
from support.images import file, link
from support.net import status
from support.server import Server

LIST = "etc/apt/sources.list"
PARTS = "etc/apt/sources.list.d"


def check(hutch, target, *flags):
    done = hutch("policy", "check", "--json", *flags, target)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def allowed(hutch, targets, *flags):
    return [target for target in targets if check(hutch, target, *flags)["allowed"]]


def image_with(hutch, *entries, name="sources"):
    layout = images.oci_layout(images.tar(*entries))
    done = images.import_image(hutch, name, images.tar_of(layout))
    assert done.returncode == 0, done.stderr
    return ("--image", name, "--allow", "@apt")


def test_the_indexes(hutch):
    public = ["pypi.org:443", "files.pythonhosted.org:443", "registry.npmjs.org:443"]
    targets = [*public, "mirror.test:8443", "mirror.test:443", "cdn.test:443"]
    assert allowed(hutch, targets, "--allow=@pypi") == public[:2]
    assert allowed(hutch, targets, "--allow=@npm") == public[2:]
    mirror = (
        "--pypi-index=https://mirror.test:8443/x",
        "--index-allow=cdn.test",
        "--index-allow=*",
    )
    assert allowed(hutch, targets, "--allow=@pypi", *mirror) == [targets[3], targets[5]]


def test_a_group_of_ones_own(hutch, web):
    keys = {**web.network("@ours"), "groups": {"ours": ["api.test", "*.api.test:8443"]}}
    urls = ["http://api.test/", "https://sub.api.test:8443/", "https://other.test/"]
    flags = net.policy(hutch, network=keys)
    assert net.bash(hutch, "".join(map(status, urls)), *flags)["stdout"].split() == [
        "200",
        "200",
        "000",
    ]
    shown = json.loads(hutch("policy", "show", *flags).stdout)["network"]
    assert (shown["allow"], shown["groups"]) == (["@ours"], keys["groups"])


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--allow=@pipy", "no group @pipy; the groups are @pypi, @npm, @apt"),
        ("--allow=@", "a group's name"),
        ("--group=npm=a.test", "@npm is built in"),
        ("--group=a=", "expected NAME=HOST"),
        ("--group=a=@pypi", '"@pypi"'),
        ("--group=a=" + ",".join(["a.test"] * 257), "more than 256 hosts"),
    ],
    ids=range(6),
)
def test_mistakes(hutch, flag, words):
    done = hutch("policy", "show", flag)
    assert done.returncode == 125 and words in done.stderr


def test_a_refusal_names_the_group(hutch, web):
    result = net.bash(hutch, status("https://api.test/"), "--npm-index=https://api.test")
    assert "add --allow @npm" in result["hint"] and "@pypi" not in result["hint"]
    assert "--allow @pypi" in check(hutch, "https://files.pythonhosted.org/")["reason"]
    assert "@" not in check(hutch, "pypi.org:22")["reason"]
    image = image_with(hutch, file(LIST, "deb http://a.test/debian stable main"))[:2]
    assert "--allow @apt" in check(hutch, "http://a.test/", *image)["reason"]


ONE_LINE = """\
deb http://a.test/debian stable main # deb http://no1.test/ x
#deb http://no2.test/debian stable main
  deb-src\t[ arch=amd64 signed-by=/k.gpg ] https://user:p@ss@B.test:8443/x stable main
deb cdrom:[A disc]/ stable main
deb [trusted=yes] file:/repo ./
deb mirror+file:/etc/apt/mirrors stable main
deb [unclosed http://no3.test/ stable
"""
DEB822 = """\
Types: deb
uris: http://c.test/debian
# A comment.
 https://d.test
Signed-By:
 http://no4.test/
 .

Enabled: no
URIs: http://no5.test/

Types: deb
URIs:http://e.test"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_both_formats_of_apt(hutch, newline):
    flags = image_with(
        hutch,
        file(LIST, ONE_LINE.replace("\n", newline)),
        file("elsewhere", DEB822.replace("\n", newline)),
        link(f"{PARTS}/x.sources", "/elsewhere"),
        file(f"{PARTS}/x.list.save", "deb http://no6.test/ stable main"),
        file("etc/apt/mirrors", f"https://f.test/debian\tpriority:1{newline}"),
    )
    yes = ["a.test:80", "a.test:443", "b.test:8443", *(f"{name}.test:443" for name in "cdef")]
    no = ["b.test:443", *(f"no{number}.test:80" for number in range(1, 7))]
    assert allowed(hutch, yes + no, *flags) == yes


def test_without_an_image_the_sources_are_the_hosts(hutch):
    script = 'mount -t tmpfs none /etc/apt; echo "deb http://a.test/ x y" > /$0; exec "$@"'
    inside = ["-rm", "sh", "-ec", script, LIST, hutch.program]
    hutch.program = "unshare"
    assert hutch(*inside, "policy", "check", "--allow=@apt", "a.test:80").returncode == 0
    assert hutch(*inside, "policy", "check", "--allow=@apt", "b.test:80").returncode == 126


def test_an_images_sources_open_nothing_more(hutch):
    names = ["10.0.0.5", "0x7f.1", "[::1]", "held.test", "secret.test", "plain.test"]
    outside = hutch.write("outside.list", "deb http://outside.test/ x y")
    flags = image_with(
        hutch,
        file(LIST, "".join(f"deb https://{name}/ x y\n" for name in names)),
        link(f"{PARTS}/a.list", outside),
        link(f"{PARTS}/b.list", f"../../../../../../../../../..{outside}"),
    )
    policy = net.policy(
        hutch,
        network={"allow": [{"host": "held.test", "methods": ["GET"]}]},
        credentials=[{"host": "secret.test", "from": "env:HOME"}],
    )
    urls = [f"https://{name}/" for name in [*names, "outside.test"]]
    assert allowed(hutch, urls, *policy, *flags, "-X", "POST") == ["https://plain.test/"]


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([file(LIST, "deb http://*/ x y")], "names no host"),
        ([file(LIST, "deb http://\x1b[2J/ x y")], "\\x1b[2J"),
        ([file(LIST, "#" * 200_000), file(f"{PARTS}/a.list", "#" * 200_000)], "262144 bytes"),
        ([file(f"{PARTS}/{n}") for n in range(300)], "more than 256 files"),
        ([file(LIST, "".join(f"deb http://h{n}.test x\n" for n in range(65)))], "64 hosts"),
    ],
    ids=range(5),
)
def test_bad_sources_are_an_error(hutch, entries, words):
    done = hutch("policy", "show", *image_with(hutch, *entries))
    assert done.returncode == 125 and words in done.stderr


def test_requests_stay_within_max(hutch, web):
    image_with(hutch, file(LIST, "deb http://a.test/ x y"), name="a")
    image_with(hutch, file(LIST, "deb http://b.test/ x y"), name="b")
    config = {
        "policy": {"image": "a", "network": {"groups": {"ours": ["x.test", "y.test"]}}},
        "max": {"images": ["b"], "network": {"allow": ["@apt", "@pypi", "x.test"]}},
    }
    with Server(hutch, config=config) as server:

        def ask(*allow, **policy):
            body = {"policy": {**policy, "network": {"allow": allow}}}
            return server.request("POST", "/v1/sandboxes", body)

        assert ask("@pypi").expect(201)["policy"]["network"]["allow"] == ["@pypi"]
        assert ask("pypi.org", "a.test").status == 201
        assert ask("@apt", image="b").status == ask("b.test", image="b").status == 201
        assert ask("b.test").status == ask("@npm").status == 403
        assert "y.test" in str(ask("@ours").expect(403))
        assert ask("@nope").status == 400
        own = {"policy": {"network": {"groups": {"ours": ["x.test"]}}}}
        assert server.request("POST", "/v1/sandboxes", own).status == 403


def test_a_request_and_e2b_reach_a_group(hutch, web):
    network = {**web.network("@ours", "other.test"), "groups": {"ours": ["api.test"]}}
    script = status("http://api.test/") + status("http://other.test/") + "true"
    with Server(hutch, config={"policy": {"network": network}}) as server:
        result = server.run(script, language="bash", policy={"network": {"allow": ["@ours"]}})
        assert output_of(result).split() == ["200", "000"]
        assert Box(server, network={"allowOut": ["@ours"]}).shell(script).split() == ["200", "000"]
        assert Box(server).shell(script).split() == ["200", "200"]
        body = {"network": {"allowOut": ["@npm"]}}
        assert server.request("POST", "/v2/sandboxes", body, KEY).status == 403


def test_a_missing_image_is_named(hutch):
    for command in (["policy", "check", "a.test:80"], ["exec", "true"]):
        done = hutch(*command[:-1], "--image=absent", "--allow=@apt", command[-1])
        assert done.returncode == 125 and "absent" in done.stderr


def test_an_images_host_needs_a_pin_and_is_not_left_to_an_upstream_proxy(hutch, web):
    flags = image_with(hutch, file(LIST, "deb http://api.test/ x y"), *images.programs("bash"))
    script = r"""exec 3<>/dev/tcp/api.test/80
    printf 'GET / HTTP/1.1\r\nHost: api.test\r\n\r\n' >&3
    read -r version code rest <&3; echo $code"""

    def fetch(*more):
        return hutch("exec", *flags, *more, "--", "bash", "-c", script).stdout.strip()

    def serve(client):
        client.recv(65536)
        client.sendall(b"HTTP/1.1 418 No\r\nContent-Length: 0\r\n\r\n")

    assert fetch(*web.flags()) == "200"
    with net.tcp_server(serve) as port:
        proxy = f"--proxy=http://127.0.0.1:{port}"
        assert fetch(proxy) == "502"
        assert fetch(proxy, "--allow=api.test") == "418"
