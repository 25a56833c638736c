#!/usr/bin/env bash
# The commands behind docs/results-*.md. Finished runs are kept, so this only does what is missing.
#
#     experiments/reproduce.sh DATA_DIR [development]
#
# DATA_DIR holds mnist/ (with QMNIST's label files), fashion_mnist/ and natural/.
set -euo pipefail
data=(--data-dir "${1:?give the folder with the data sets}")
here=$(dirname "$0")
study() { python "$here/run.py" "$@"; }

if [[ ${2:-} == development ]]; then
  dev=(--development --seed 1000 --seeds 3 --out results/development "${data[@]}")
  study cpu "${dev[@]}" --backbones coral --levels 0 1 greedy even
  study cpu "${dev[@]}" --backbones coral --levels 0 greedy all --dataset mnist --features raw
  quarter=(shortcut "${dev[@]}" --features raw --levels 1 examples random-examples)
  for epochs in 1 2 6; do study "${quarter[@]}" --sampler dpp --erm-epochs "$epochs"; done
  study "${quarter[@]}" --dataset shortcut_fashion_mnist
  study "${quarter[@]}" --dataset shortcut_fashion_mnist --train-per-domain 2000
  python "$here/photo_shapes.py" "$1"
  python "$here/colored_mnist.py" "$1" results/development/colored_mnist development
  python "$here/develop_auto.py" "$1"
  python "$here/develop_suggest.py" "$1"
  python "$here/campaign_advice.py" "$1" results/development/advice development
  python "$here/score_intervals.py" "$1" results/development/scores development
  for job in adapting trust counting; do
    python "$here/$job.py" "$1" "results/development/$job" development
  done
  exit
fi

out=(--out "$here/results")
for preset in cpu backbones controls delta shortcut noise writers resnet level2 natural beyond rows target; do
  study "$preset" "${data[@]}" "${out[@]}"
done
study cpu "${data[@]}" "${out[@]}" --backbones coral --levels auto
study resnet "${data[@]}" "${out[@]}" --backbones erm dann matchdg fish mmd coral --levels 0 1 2 \
  --seeds 1 --epochs 2 --train-per-domain 640 --validation-per-domain 10 --test-per-domain 300
study angles "${data[@]}" "${out[@]}"
study toy "${out[@]}"
python -m domi_jax compare "$1/natural/stroke_hospital.csv.gz" --domain-column HOSPNUM \
  --label-column outcome --metric roc_auc --domains 10 --samplers auto --learner linear \
  --out results/stroke
python "$here/encoder_gains.py" "$1" results/encoder_gains
python "$here/int8_accuracy.py" "$1"
python "$here/campaign_peers.py" "$1" "$here/results"
python "$here/campaign_advice.py" "$1" results/advice
python "$here/find_rare.py" "$1"
python "$here/score_intervals.py" "$1" results/scores
for job in adapting trust counting colored_mnist learners; do
  python "$here/$job.py" "$1" "results/$job"
done

synthetic=results/iwildcam_like
[[ -d $synthetic ]] || python "$here/make_iwildcam_like.py" "$synthetic" --scale 0.2
study iwildcam --data-dir "$synthetic" "${out[@]}" --backbones fish --model convnet \
  --schedule 600 --epochs 4 --steps-per-epoch 150 --featurizer-epochs 3

python -m domi_jax report "$here/results" --pack
python "$here/draw_situations.py" "$here/results"
