"""The real frameworks, on tiny models that need no download."""

import copy
import importlib.util

import pytest
import torch
from helpers import mlp, torchrun

import compilehub

pytestmark = pytest.mark.slow
transformers = pytest.importorskip("transformers")


@pytest.fixture(autouse=True)
def quick_backend():
    # What differs between frameworks is how they reach the model, not who compiles it.
    compilehub.set_preferred_backend("cpu", "aot_eager")
    yield
    for state in ("AcceleratorState", "GradientState", "PartialState"):
        getattr(pytest.importorskip("accelerate.state"), state)._reset_state()


def gpt():
    no_dropout = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0)
    sizes = {"vocab_size": 30, "n_embd": 16, "n_layer": 1, "n_head": 2, "bos_token_id": 0, "eos_token_id": 0}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, **no_dropout))


def ran(compiled):
    graphs = [graph for graph in compilehub.report(compiled).graphs if graph.attempts[0].outcome != "skipped"]
    return {graph.backend for graph in graphs} == {"aot_eager"}


def test_generate():
    model, prompt = gpt().eval(), torch.randint(1, 30, (2, 5))
    compiled = compilehub.compile(model, strict=True)
    assert torch.equal(*(each.generate(prompt, max_new_tokens=6, do_sample=False) for each in (compiled, model)))
    assert ran(compiled)


def test_pipeline():
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({f"w{number}": number for number in range(30)}, "w0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer, model = transformers.PreTrainedTokenizerFast(tokenizer_object=words), gpt().eval()
    compiled = compilehub.compile(model, strict=True)
    got, want = (
        transformers.pipeline("text-generation", each, tokenizer=tokenizer)("w1 w2", max_new_tokens=4, do_sample=False)
        for each in (compiled, model)
    )
    assert got == want and ran(compiled)


def test_trainer_trains_saves_and_resumes(tmp_path):
    data = [{"input_ids": ids, "labels": ids, "unused": 0} for ids in torch.randint(30, (16, 6))]
    start = gpt()

    def train(model, folder, resume=None):
        settings = {"max_steps": 4, "save_steps": 2, "per_device_train_batch_size": 4, "use_cpu": True, "report_to": []}
        trainer = transformers.Trainer(
            model, transformers.TrainingArguments(tmp_path / folder, **settings), train_dataset=data
        )
        trainer.train(resume_from_checkpoint=resume)
        trainer.save_model()
        return transformers.AutoModelForCausalLM.from_pretrained(tmp_path / folder).state_dict()

    first, second = (compilehub.compile(copy.deepcopy(start), strict=True) for _ in range(2))
    want = train(start, "plain")
    for got in (train(first, "whole"), train(second, "resumed", str(tmp_path / "whole" / "checkpoint-2"))):
        torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-4)
    assert ran(first) and ran(second)


@pytest.mark.parametrize("precision", ["no", "bf16"])
@pytest.mark.parametrize("compile_first", [False, True])
def test_accelerate(compile_first, precision):
    accelerator = pytest.importorskip("accelerate").Accelerator(cpu=True, mixed_precision=precision)
    plain, x = mlp(), torch.randn(3, 4)
    model = copy.deepcopy(plain)
    model = (
        accelerator.prepare(compilehub.compile(model))
        if compile_first
        else compilehub.compile(accelerator.prepare(model))
    )
    plain = accelerator.prepare(plain)
    for each in (model, plain):
        accelerator.backward(each(x).square().sum())
    torch.testing.assert_close(model[0].weight.grad, plain[0].weight.grad, rtol=0.05, atol=0.01)
    assert ran(model)
    unwrapped = accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    plain.load_state_dict(unwrapped.state_dict())
    torch.testing.assert_close(unwrapped(x), accelerator.unwrap_model(plain, keep_fp32_wrapper=False)(x))


def test_lightning(tmp_path):
    lightning = pytest.importorskip("lightning")

    class Regressor(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = mlp()

        def forward(self, x):
            return self.layers(x)

        def training_step(self, batch, index):
            self.log("loss", loss := self(batch).square().mean())
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    plain, data = Regressor(), torch.utils.data.DataLoader(torch.randn(12, 4), batch_size=4)
    compiled = compilehub.compile(copy.deepcopy(plain), strict=True)
    for model in (plain, compiled):
        trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", logger=False, default_root_dir=tmp_path)
        trainer.fit(model, data)
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    torch.testing.assert_close(Regressor.load_from_checkpoint(tmp_path / "last.ckpt").state_dict(), plain.state_dict())
    assert ran(compiled)


@pytest.mark.parametrize("compile_first", [False, True])
def test_lora(compile_first):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(
        task_type="CAUSAL_LM", target_modules=["c_attn"], fan_in_fan_out=True, init_lora_weights=False
    )
    base, ids, gradients = gpt(), torch.randint(30, (2, 5)), []
    for wrap in (lambda model: model, compilehub.compile):
        torch.manual_seed(0)
        model = copy.deepcopy(base)
        model = peft.get_peft_model(wrap(model), config) if compile_first else wrap(peft.get_peft_model(model, config))
        model(input_ids=ids, labels=ids).loss.backward()
        gradients.append({name: p.grad for name, p in model.named_parameters() if p.requires_grad})
    torch.testing.assert_close(*gradients)
    assert gradients[0] and ran(model)


DEEPSPEED = """
import copy, deepspeed, torch, compilehub, helpers

deepspeed.init_distributed("gloo")
plain, x = helpers.mlp(), torch.randn(3, 4)
for model in (plain, compiled := copy.deepcopy(plain)):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config={"train_micro_batch_size_per_gpu": 3})
    if model is compiled:
        engine.compile(backend="compilehub")
    for _ in range(2):
        engine.backward(engine(x).square().sum()), engine.step()
torch.testing.assert_close(compiled.state_dict(), plain.state_dict())
assert set(helpers.served()) == {"inductor"}, compilehub.report()
"""


@pytest.mark.skipif(not importlib.util.find_spec("deepspeed"), reason="DeepSpeed is not installed")
def test_deepspeed(tmp_path):
    (tmp_path / "train.py").write_text(DEEPSPEED)
    torchrun(tmp_path / "train.py", env={"DS_ACCELERATOR": "cpu"})
