# One row of either paper: `lleinc run --config_yaml row --dataset.name rte --method lleinc-paper`.
# The task supplies the model, the template, the label words and the metrics.
method: lleinc
dataset:
  name: sst2
  path:  # a folder of the task's files, or of one folder for each task; blank for the hub
sampling_from_train:
  num_examples_per_label: 16
  seed: [13, 21, 42, 87, 100]
