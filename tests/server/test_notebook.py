"""A long-lived sandbox's interpreter, as the server offers it."""

import base64

from support.hutch import output_of


def test_results_are_a_notebooks(server):
    box = server.create()
    output_of(server.run("import matplotlib.pyplot as plt; x = 41", box, policy={"timeout_s": 120}))
    assert server.run("x + 1", box)["results"] == [{"text/plain": "42"}]
    [plot] = server.run("plt.plot([1, 2]); plt.show()", box, policy={"timeout_s": 120})["results"]
    assert base64.b64decode(plot["image/png"]).startswith(b"\x89PNG")
    assert server.run("1 / 0", box)["error"]["name"] == "ZeroDivisionError"
    server.request("DELETE", f"/v1/sandboxes/{box}").expect(204)


def test_a_timeout_keeps_the_variables_unless_the_code_will_not_stop(server):
    box = server.create()
    output_of(server.run("x = 41; import signal", box))
    stopped = server.run("while True: pass", box, policy={"timeout_s": 1})
    assert (stopped["status"], stopped["state_lost"]) == ("timeout", False)
    assert output_of(server.run("print(x)", box)) == "41\n"

    deaf = "signal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass"
    killed = server.run(deaf, box, policy={"timeout_s": 2})
    assert (killed["status"], killed["state_lost"]) == ("timeout", True)
    assert server.run("x", box)["error"]["name"] == "NameError"
    server.request("DELETE", f"/v1/sandboxes/{box}").expect(204)
