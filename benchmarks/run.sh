#!/bin/sh
# The figures of docs/benchmarks.md. Run it from the repository's root on an idle machine: sh benchmarks/run.sh FILE
set -eu
bench="compilehub bench -o ${1:?name the file for the results}"
exports=benchmarks/exports.py
COMPILEHUB_CACHE_DIR=$(mktemp -d)
export COMPILEHUB_CACHE_DIR
trap 'rm -r "$COMPILEHUB_CACHE_DIR"' EXIT

echo "tune, beside the search and exports by hand"
$bench --suite pretrained --warm --backend tune \
    --versus "torch.compile,fastest,fastest+frozen,$exports:openvino,$exports:onnxruntime"
python benchmarks/one_word.py openvino
for model in distilbert/distilgpt2 HuggingFaceTB/SmolLM2-135M-Instruct; do
    python benchmarks/generate.py $model openvino ${OPTIMUM_PYTHON:-}  # that of an environment with optimum-intel
done
ZOO_BACKEND=openvino python tests/outside/zoo.py whisper flan_t5
for part in mlp encode decoder "budget minilm" "budget distilgpt2" "budget resnet50" "budget vit"; do
    python benchmarks/tune.py $part
done

echo "The hub's cost, on cold caches"
$bench --suite builtin,pretrained --model mlp,minilm --backend default --versus torch.compile
$bench --suite pretrained --model distilgpt2 --mode inference,training --backend default --versus torch.compile
$bench --suite pretrained --model distilgpt2 --mode inference,training --backend torch.compile
torchrun --nproc-per-node=2 --master-addr=127.0.0.1 benchmarks/ddp.py
python benchmarks/overheads.py
python -X importtime -c "import compilehub" 2>&1 | tail -n 1
