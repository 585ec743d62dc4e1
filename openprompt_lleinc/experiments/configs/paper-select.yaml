# Sweep: the published LLE-INC, with its settings chosen on a development split as large as the examples.
dataset: {max_test_rows: 500}
sweep:
  tasks: [sst2, mrpc, qqp, mnli, qnli, rte]
  methods: [lleinc-paper]
  select:
    lleinc_verbalizer.n_components: [paper, 2, 5]
    lleinc_verbalizer.query_neighbors: [paper, 5, 31]
    lleinc_verbalizer.n_votes: [paper, 3]
