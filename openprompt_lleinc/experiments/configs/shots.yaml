# Sweep: AG News against the shots, over four templates (ProtoVerb's Figure 3, Tables 3 and 4).
dataset: {name: agnews, max_test_rows: 500}
sweep:
  methods: [lleinc, lleinc-words, lleinc-paper, proto, proto-no-instance-loss, proto-instance-mean, proto-e,
            proto-e-row, soft, search, manual]
  shots: [1, 2, 4, 8, 16]
  templates: [0, 1, 2, 3]
