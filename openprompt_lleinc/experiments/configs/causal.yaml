# Sweep: a causal model with and without the re-embedding (LLE-INC's Table 2).
plm: {model_path: HuggingFaceTB/SmolLM2-135M}
dataset: {max_test_rows: 500}
sweep:
  tasks: [sst2, rte]
  methods: [lleinc, lleinc-paper, knn]
