# For `lleinc analyse`: the words nearest to each prototype (ProtoVerb's Table 6), the similarity of
# prototypes and label words (its Figure 4), and the space before and after LLE-INC.
dataset: {name: agnews, max_test_rows: 500}
analysis:
  shots: [1, 4, 16]
  vocabulary: 1000  # the most frequent whole words; blank for all
