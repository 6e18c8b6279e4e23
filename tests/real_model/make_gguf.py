"""make_gguf.py REPOSITORY FILE: downloads a SmolLM2 model and writes it in llama.cpp's format."""

import json
import sys
from pathlib import Path

import gguf
import numpy
import safetensors
from huggingface_hub import hf_hub_download


def read_json(repository, name):
    return json.loads(Path(hf_hub_download(repository, name)).read_text())


def add_shape(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, repository, config):
    tokenizer = read_json(repository, "tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json(repository, "tokenizer_config.json")["chat_template"])


def from_bfloat16(tensor):
    """A bfloat16 is the upper half of a float32."""
    assert tensor["dtype"] == "BF16", tensor["dtype"]
    halves = numpy.frombuffer(tensor["data"], numpy.uint16)
    return (halves.astype(numpy.uint32) << 16).view(numpy.float32).reshape(tensor["shape"])


def interleave_rotary_halves(weights, heads):
    """Transformers rotates the two halves of each head; llama.cpp rotates neighbouring rows."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def add_tensors(writer, repository, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    stored = Path(hf_hub_download(repository, "model.safetensors")).read_bytes()
    for name, tensor in sorted(safetensors.deserialize(stored)):
        weights, role = from_bfloat16(tensor), name.split(".")[-2]
        if role in heads:
            weights = interleave_rotary_halves(weights, heads[role])
        kinds = gguf.GGMLQuantizationType
        kind = kinds.Q8_0 if weights.ndim == 2 else kinds.F32
        writer.add_tensor(
            names.get_name(name, try_suffixes=[".weight"]),
            gguf.quantize(weights, kind),
            raw_dtype=kind,
        )


def main(repository, path):
    config = read_json(repository, "config.json")
    unfinished = Path(f"{path}.part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, repository, config)
    add_tensors(writer, repository, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
