"""Chats: their ids beside transformers', or a whole job on Taskmaster with every default.

python -m benchmarks.chat TASKMASTER --torch PYTHON [--template FILE ...] [--tools]
python -m benchmarks.chat TASKMASTER

The model, or the templates that replace its own, must write ChatML for the mask to be compared.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from .pretrained import fetch_model
from .service import TOKEN, service
from .timing import timing_of

SMOLLM2 = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"
PEER = Path(__file__).parent / "peers" / "transformers_chats.py"
CHATS = 100
TOOL = {"name": "stock", "description": "Is it <in>?", "parameters": {"type": "object", "max": 2}}
CALL = {"type": "function", "function": {"name": "stock", "arguments": {"item": "café", "n": 2}}}


def sample(path):
    """Each ends with an answer, as a job's do."""
    chats = [json.loads(line) for line in path.read_text().splitlines()]
    return [each for each in chats if each["messages"][-1]["role"] == "assistant"][:CHATS]


def with_a_tool_call(chat):
    first, *rest = chat["messages"]
    call = {"role": "assistant", "content": "", "tool_calls": [CALL]}
    messages = [first, call, {"role": "tool", "content": "yes"}, *rest]
    return {"messages": messages, "tools": [{"type": "function", "function": TOOL}]}


def chatml_mask(ids, opening, end):
    """From the ids alone: what follows each opening of an answer, up to its end token."""
    marks, inside = [], False
    for at, token in enumerate(ids):
        inside |= ids[max(at - len(opening), 0) : at] == opening
        marks.append(inside)
        inside &= token != end
    return marks


def compare(folder, chats, files, python):
    from hubtune.trainer.process import import_libraries

    import_libraries()
    from hubtune.chats import read_chat
    from hubtune.trainer.models.language.chat_format import ChatFormat
    from hubtune.trainer.models.language.chat_template import ChatTemplate
    from hubtune.trainer.models.language.wording import CheckpointWording

    sources = {each.name: each.read_text() for each in files} or {"its own": None}
    asked = json.dumps([chats, [*sources.values()]]).encode()
    theirs = json.loads(subprocess.check_output([python, PEER, folder], input=asked))
    wording = CheckpointWording(folder, {}, is_causal=True)
    opening = wording.library.encode("<|im_start|>assistant\n", add_special_tokens=False).ids
    for (name, source), (as_loaded, as_filed) in zip(sources.items(), theirs, strict=True):
        template = ChatTemplate({"default": source}, {}) if source else wording.template
        form = ChatFormat(template, wording.library, 2048)
        ours = [form.example(read_chat(**each), wording.end) for each in chats]
        ids = [each.ids.tolist() for each in ours]
        masks = [chatml_mask(each, opening, wording.end) for each in as_filed]
        pairs = {
            "ids": (ids, as_loaded),
            "ids with the file's pre-tokenizer": (ids, as_filed),
            "masks": ([each.trained.tolist() for each in ours], masks),
            "prompts' ids in the graph": (
                wording.ids([each.prompt for each in ours], 2048).to_list(),
                [wording.library.encode(e.prompt, add_special_tokens=False).ids for e in ours],
            ),
        }
        equal = {what: sum(map(list.__eq__, *both)) for what, both in pairs.items()}
        print(f"{name}, of {len(chats)} chats, equal: {equal}", flush=True)


def train(model, data, folder):
    import openai

    with service(folder, data_roots=f"{model},{data}") as (cluster, client):
        job = client.jobs.create(model.as_uri(), data.as_uri())
        print(timing_of(job.wait(progress=False)), job.resolved.phases, job.data.truncated)
        before, after = job.result.metrics_before["loss"], job.result.metrics["loss"]
        print(f"{job.result}\nvalidation loss: {before:.3f} to {after:.3f}", flush=True)
        questions = [{"messages": each["messages"][:-1]} for each in sample(data / "test.jsonl")]
        ends = [each.finish_reason for each in job.predict(questions[:48])]
        print(f"{ends.count('stop')} of {len(ends)} replies to test chats end by themselves")
        with openai.OpenAI(base_url=f"{cluster.url}/v1", api_key=TOKEN) as other:
            print(other.chat.completions.create(model=job.id, **questions[0]).choices[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("taskmaster", type=Path)
    parser.add_argument("--model", default=SMOLLM2)
    parser.add_argument("--torch", help="a Python that has benchmarks/peers/requirements.txt")
    parser.add_argument("--template", type=Path, nargs="+", default=[])
    parser.add_argument("--tools", action="store_true", help="add a tool call to every other chat")
    asked = parser.parse_args()
    data = asked.taskmaster.resolve()
    with tempfile.TemporaryDirectory() as name:
        model = fetch_model(asked.model, Path(name, "model"))
        if not asked.torch:
            train(model, data, Path(name))
            return
        chats = sample(data / "train.jsonl")
        if asked.tools:
            chats[::2] = map(with_a_tool_call, chats[::2])
        compare(model, chats, asked.template, asked.torch)


if __name__ == "__main__":
    main()
