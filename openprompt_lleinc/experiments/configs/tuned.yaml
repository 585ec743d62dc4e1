# Sweep: every tuned method (LLE-INC's Tables 1 and 4; ProtoVerb's Tables 2 and 3).
plm: {model_path: FacebookAI/roberta-base}
dataset: {name: sst2, max_test_rows: 500}
sweep:
  methods: [lleinc-tuned, lleinc-paper-tuned, knn-tuned, lleinc-full-tuned, proto-tuned, proto-e-tuned, manual-tuned,
            soft-tuned, search-tuned, gen-tuned, finetune, lleinc, lleinc-paper, manual]
  seeds: [13, 21, 42]
