#!/usr/bin/env bash
# The commands behind docs/results-*.md. Finished runs are kept, so this only does what is missing.
#
#     experiments/reproduce.sh DATA_DIR [development]
#
# DATA_DIR holds mnist/ (with QMNIST's label files), fashion_mnist/, natural/, shortcuts/ and ena24/.
set -euo pipefail
folder=$(realpath "${1:?give the folder with the data sets}")
data=(--data-dir "$folder")
cd "$(dirname "$0")/.."
results=experiments/results
study() { python experiments/run.py "$@"; }

# Runs a command, and keeps the tables that it prints under the name $1.
publish() {
  local table=$results/printed/$1.txt
  "${@:2}" | sed "s|$folder|DATA_DIR|g" | tee "$table.part"
  mv "$table.part" "$table"
}

evaluate() { python "experiments/evaluations/$1.py" "$folder" "${@:2}"; }

if [[ ${2:-} == development ]]; then
  dev=(--development --seed 1000 "${data[@]}")
  deltas=(cpu "${dev[@]}" --out results/development/delta --backbones dann coral
    --levels 1 level2@0.1 level2@0.25 level2@0.5 level2@0.75 level2@0.9)
  publish delta_on_mnist study "${deltas[@]}" --dataset mnist --seeds 5
  publish delta_on_fashion_mnist study "${deltas[@]}" --dataset fashion_mnist --seeds 15

  dev+=(--seeds 3 --out results/development)
  study cpu "${dev[@]}" --backbones coral --levels 0 1 greedy even
  study cpu "${dev[@]}" --backbones coral --levels 0 greedy all --dataset mnist --features raw
  quarter=(shortcut "${dev[@]}" --features raw --levels 1 examples random-examples)
  for epochs in 1 2 6; do study "${quarter[@]}" --sampler dpp --erm-epochs "$epochs"; done
  study "${quarter[@]}" --dataset shortcut_fashion_mnist
  study "${quarter[@]}" --dataset shortcut_fashion_mnist --train-per-domain 2000
  publish photo_shapes python -m experiments.development.photo_shapes "$folder"
  publish irm_penalty python -m experiments.development.irm_penalty "$folder" results/development/irm_penalty
  python -m experiments.evaluations.promises results/development/promises --development
  python -m experiments.development.develop_auto "$folder"
  python -m experiments.development.develop_suggest "$folder"
  for job in colored_mnist campaign_advice score_intervals adapting trust counting default_learner \
    explaining explaining_contents shortcuts; do
    evaluate "$job" "results/development/$job" development
  done
  exit
fi

publish first_run study
out=(--out "$results")
for preset in cpu backbones controls delta shortcut noise writers resnet level2 natural beyond rows target; do
  study "$preset" "${data[@]}" "${out[@]}"
done
study cpu "${data[@]}" "${out[@]}" --backbones coral --levels auto
study cpu "${data[@]}" "${out[@]}" --levels 2 --delta 0.5
study controls "${data[@]}" "${out[@]}" --levels random-batches level2-equal-steps --delta 0.5
study resnet "${data[@]}" "${out[@]}" --backbones erm dann matchdg fish mmd coral --levels 0 1 2 \
  --seeds 1 --epochs 2 --train-per-domain 640 --validation-per-domain 10 --test-per-domain 300
study angles "${data[@]}" "${out[@]}"
study toy "${out[@]}"

publish stroke python -m domi_jax compare "$folder/natural/stroke_hospital.csv.gz" \
  --domain-column HOSPNUM --label-column outcome --metric roc_auc --domains 10 --samplers auto \
  --learner linear --out results/stroke
publish encoder_gains python experiments/encoder_gains.py "$folder" results/encoder_gains
publish false_verdicts python experiments/false_verdicts.py 1000 coverage
publish promises python -m experiments.evaluations.promises results/promises
publish campaign_peers evaluate campaign_peers "$results"
for job in int8_accuracy find_rare; do publish "$job" evaluate "$job"; done
for job in campaign_advice score_intervals adapting trust counting colored_mnist learners \
  default_learner photo_encoders explaining explaining_contents shortcuts; do
  publish "$job" evaluate "$job" "results/$job"
done
publish planted_mark evaluate planted_mark "$results" results/planted_mark
publish fine_tuning evaluate fine_tuning results/fine_tuning 2

synthetic=results/iwildcam_like
[[ -d $synthetic ]] || python experiments/make_iwildcam_like.py "$synthetic" --scale 0.2
study iwildcam --data-dir "$synthetic" "${out[@]}" --backbones fish --model convnet \
  --schedule 600 --epochs 4 --steps-per-epoch 150 --featurizer-epochs 3

python -m domi_jax report "$results" --pack
python experiments/tools/draw_situations.py "$results"
