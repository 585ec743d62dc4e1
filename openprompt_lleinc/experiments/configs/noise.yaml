# Sweep: wrong labels among the examples (ProtoVerb's Table 5), on a frozen model.
dataset: {name: agnews, max_test_rows: 500}
sweep:
  methods: [lleinc, proto, soft, search]
  shots: [8, 16]
  vary: {dataset.noisy_labels: [0, 1, 2, 3]}
