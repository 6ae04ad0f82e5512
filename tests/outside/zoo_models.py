"""The zoo's models. Each function gives a model and `use(model, number)`, whose sizes depend on that number."""

import functools

import torch
import transformers
from torch import nn
from torch.utils._pytree import tree_leaves

SENTENCE = "Ada Lovelace wrote to Charles Babbage from London about the engine, and he answered her from Turin in May"


def text(number):
    return " ".join(SENTENCE.split()[: 5 + 3 * number % 14])


def noise(number, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(number))


def tensors(output):
    return [leaf for leaf in tree_leaves(output) if torch.is_tensor(leaf)]


def cross_encoder():
    from sentence_transformers import CrossEncoder

    def use(model, number):
        return model.predict([("Who wrote?", text(number + row)) for row in range(1 + number % 3)])

    return CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2"), use


def mpnet():
    from sentence_transformers import SentenceTransformer

    def use(model, number):
        return model.encode([text(number + row) for row in range(1 + number % 2)])

    return SentenceTransformer("sentence-transformers/all-mpnet-base-v2"), use


def in_pipeline(task, name, call):
    pipeline = transformers.pipeline(task, name)

    def use(model, number):
        pipeline.model = model
        return call(pipeline, number)

    return pipeline.model, use


def ner():
    def call(pipeline, number):
        return [(entity["index"], entity["score"]) for entity in pipeline(text(number))]

    return in_pipeline("token-classification", "dslim/bert-base-NER", call)


def wav2vec2():
    def use(model, number):
        sound = noise(number, 1, 16_000 + 3000 * number)
        return model(sound, attention_mask=torch.ones_like(sound, dtype=torch.int32)).logits.softmax(-1)

    return transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h"), use


def whisper():
    features = transformers.AutoFeatureExtractor.from_pretrained("openai/whisper-tiny")

    def use(model, number):
        sound = features(noise(number, 16_000 + number).numpy(), sampling_rate=16_000, return_tensors="pt")
        return model.generate(**sound, language="en", min_new_tokens=8 + number, max_new_tokens=8 + number)

    return transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny"), use


def flan_t5():
    tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")

    def use(model, number):
        prompt = tokenizer(f"Translate to German: {text(number)}", return_tensors="pt")
        return model.generate(**prompt, min_new_tokens=12, max_new_tokens=12)

    return transformers.AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-small"), use


def detr():
    """It has random weights, since the published checkpoint's backbone needs timm."""
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    config = transformers.DetrConfig(backbone_config=backbone)

    def use(model, number):
        picture = noise(number, 1, 3, 224 + 16 * number, 256 + 8 * number)
        output = model(picture, pixel_mask=torch.ones_like(picture[:, 0]).long())
        return output.logits, output.pred_boxes

    return transformers.DetrForObjectDetection(config), use


def unet():
    """It has random weights."""
    from diffusers import UNet2DModel

    def use(model, number):
        side = 32 + 8 * (number % 3)
        return model(noise(number, 1 + number % 2, 3, side, side), torch.tensor(100 * number)).sample

    return UNet2DModel(block_out_channels=(64, 64, 128, 128)), use


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(5000, 128)
        self.lstm = nn.LSTM(128, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.tags = nn.Linear(512, 17)

    def forward(self, ids):
        return self.tags(self.lstm(self.words(ids))[0]).log_softmax(-1)


def tagger():
    """It has random weights."""
    return Tagger(), lambda model, number: model(ids(number, 1 + number % 2, 7 + 5 * number))


def ids(number, *shape):
    return noise(number, *shape).mul(1000).long() % 50 + 5


PRETRAINED = {
    each.__name__: each for each in (cross_encoder, ner, mpnet, whisper, flan_t5, wav2vec2, detr, unet, tagger)
}

SIZES = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "head_dim": 16}
SIZES |= {"num_key_value_heads": 2, "intermediate_size": 32, "image_size": 32, "d_ff": 32, "embedding_size": 32}
SIZES |= {"decoder_layers": 1, "decoder_attention_heads": 2, "num_decoder_layers": 1, "decoder_vocab_size": 64}
SIZES |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "rotary_dim": 8, "patch_size": 8, "pooler_hidden_size": 32}
SIZES |= dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 1)
STAGES = {"hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 1]}
OF_ONE = {
    "convnext": {"hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 1], "patch_size": 2},
    "resnet": STAGES,
    "swin": {
        "embed_dim": 8,
        "depths": [2, 1],
        "num_heads": [2, 2],
        "window_size": 4,
        "patch_size": 2,
        "image_size": 32,
    },
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "mobilenet_v2": {"depth_multiplier": 0.25},
}
ARCHITECTURES = {
    "AutoModel": "albert deberta-v2 distilbert electra xlm-roberta modernbert convbert mobilebert roformer nomic_bert",
    "AutoModelForCausalLM": "gpt2 llama qwen3 gemma2 phi opt bloom falcon gptj",
    "AutoModelForSeq2SeqLM": "bart marian mt5",
    "AutoModelForImageClassification": "vit swin convnext resnet dinov2 mobilenet_v2",
}


def tiny(auto, name):
    usual = transformers.AutoConfig.for_model(name)
    sizes = {key: value for key, value in SIZES.items() if key in usual.to_dict() or key in usual.attribute_map}
    sizes = OF_ONE[name] if name in ("swin", "convnext") else sizes | OF_ONE.get(name, {})
    config = transformers.AutoConfig.for_model(name, **sizes)
    config.decoder_start_token_id = 1

    def use(model, number):
        if "Image" in auto:
            return model(noise(number, 1 + number % 4, 3, 32, 32)).logits
        tokens = ids(number, 1 + number % 3, 6 + 2 * number)
        mask = torch.ones_like(tokens)
        mask[1:, :2] = 0
        if "LM" in auto:
            keywords = {
                "min_new_tokens": 4,
                "max_new_tokens": 4,
                "output_logits": True,
                "return_dict_in_generate": True,
            }
            return model.generate(tokens, attention_mask=mask, **keywords).logits
        return tensors(model(input_ids=tokens, attention_mask=mask.flip(1)))

    return getattr(transformers, auto).from_config(config), use


TINY = {name: functools.partial(tiny, auto, name) for auto, names in ARCHITECTURES.items() for name in names.split()}
