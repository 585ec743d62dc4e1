# Sweep: the full recipe at 16 shots, with and without unlabelled text.
# Whatever a task does not declare here, it takes from tasks.yaml.
.premise: &premise >-
  {"placeholder": "text_a", "post_processing": lambda s: s.rstrip(" .?!")}? {mask},
  {"placeholder": "text_b", "post_processing": lambda s: s[:1].lower() + s[1:]}
.belief: &belief >-
  {"placeholder": "text_a", "post_processing": lambda s: s.rstrip(" .?!")}. {mask}, I believe
  {"placeholder": "text_b", "post_processing": lambda s: s[:1].lower() + s[1:]}

sweep:
  tasks: [sst2, agnews, dbpedia, trec, rte, mnli, qnli, tnews]
  methods: [lleinc-full, lleinc-unlabeled]
  seeds: [13, 21, 42, 87, 100, 1, 2, 3, 4, 5]
  datasets:
    sst2:
      templates:
        - '{text} It was {mask}.'
        - 'Review: {text} Overall, a really {mask} one.'
        - '"{text}" All in all, the movie is {mask}.'
    agnews:
      max_test_rows: 500
      templates: ['[ Topic : {mask} ] {text}']
      label_words:
        World: [world, politics, war, international]
        Sports: [sports, football, baseball]
        Business: [business, finance, economy]
        Sci/Tech: [technology, science, software, internet]
    dbpedia:
      max_test_rows: 500
      templates:
        - '{"placeholder": "text_a", "shortenable": False} {text_b} {"placeholder": "text_a", "shortenable": False} is a {mask}.'
    trec:
      templates: ['{text} It was {mask}.', '{text} The answer is a {mask}.']
      label_words:
        {abbreviation: abbreviation, description: definition, entity: thing, human: person, location: place, number: number}
    rte:
      templates: [*premise, *belief]
      label_words: {entailment: ['Yes', Indeed, Clearly, Thus], not entailment: ['No', However, Yet, Meanwhile]}
    mnli: {max_test_rows: 500}
    qnli: {max_test_rows: 500}
    tnews: {max_test_rows: 500}
