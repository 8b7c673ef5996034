from dataclasses import replace
from html import escape

import pytest
from report import studies

import dse


def test_tuning_in_a_notebook_shows_the_receipt_as_a_table(folder):
    pytest.importorskip("ipykernel")
    from jupyter_client import KernelManager

    manager, messages = KernelManager(transport="ipc", ip="kernel"), []
    manager.start_kernel()
    client = manager.blocking_client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        cell = "import dse\ndse.tune('axpy.py', problem='n=4096', trials=2, sampler='random')"
        reply = client.execute_interactive(cell, timeout=120, output_hook=messages.append)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    (shown,) = (message["content"]["data"] for message in messages if message["msg_type"] == "execute_result")
    assert "<td>n=4096</td>" in shown["text/html"]
    assert shown["text/plain"].startswith("<Receipt of axpy on ")
    assert any("Tuning axpy" in message["content"].get("text", "") for message in messages)


def test_markup_in_a_displayed_receipt_is_text(tmp_path_factory):
    receipt = dse.Receipt.load(studies.marked_up(tmp_path_factory.getbasetemp()).path)
    receipt.device = replace(receipt.device, name=studies.CONTROLS)
    assert receipt._repr_html_().count(escape(studies.MARKUP)) >= 3
    assert "<img" not in receipt._repr_html_()
    assert not set(repr(receipt) + receipt._repr_html_()) & set("\x1b\x07\u202e")
