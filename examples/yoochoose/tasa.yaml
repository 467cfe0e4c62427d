# Tables 3 and 5 of "Time-Aware User Embeddings as a Service", on the YOOCHOOSE data of the RecSys Challenge 2015.
# Put yoochoose-clicks.dat and yoochoose-buys.dat beside this file, and in this folder run:
#
#     tasa compare
#
# Each visit is a user, and each clicked item an activity. See docs/comparison.md.

sources:
  clicks:
    paths: yoochoose-clicks.dat
    columns: [user_id, timestamp, activity, category]
    missing_values: ["0"] # the category of a click that has none

vocabulary:
  min_events: 6 # activities with more than five occurrences
  min_users: 1

# The paper's settings, for every model. Trails of fewer than three activities are never trained on.
model:
  dimensions: 100
  max_events: 100
  epochs: 10
  patience: 10
  batch_size: 32
  max_steps: 2000000 # ten whole epochs take about 1,250,000
  # The paper's own loss sums over all 52,739 activities at every step. Use it if you have a GPU.
  # loss: equation-13

evaluation:
  # The buys give labels, and never events: a visit is positive if it appears in this file.
  positives:
    purchase:
      path: yoochoose-buys.dat
      columns: [user_id, bought_at, item, price, quantity]
      min_events: 3
