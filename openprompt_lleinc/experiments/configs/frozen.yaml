# Sweep: the frozen methods at 16 shots, with each task's first template (LLE-INC's Tables 1 and 3).
dataset: {max_test_rows: 500}
sweep:
  tasks: [sst2, mrpc, qqp, mnli, qnli, rte, agnews, dbpedia, chip_ctc, cmedtc, kuake_qic, tnews, fewnerd]
  methods: [lleinc, lleinc-words, lleinc-paper, lle, knn, logistic, proto, proto-e, manual]
