# Sweep: accuracy against the re-embedded dimension.
dataset: {name: agnews, max_test_rows: 500}
sweep:
  methods: [lleinc-paper, lle]
  vary: {lleinc_verbalizer.n_components: [1, 2, 3, 5, 10, 20, 40, 63]}
