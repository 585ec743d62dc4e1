# Sweep: the published LLE-INC against the number of examples, on its paper's English tasks.
dataset: {max_test_rows: 500}
sweep:
  tasks: [sst2, mrpc, qqp, mnli, qnli, rte]
  methods: [lleinc-paper]
  shots: [16, 32, 64, 128]
