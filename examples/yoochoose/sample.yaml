# Table 3 on the small YOOCHOOSE sample of the repository rn5l/session-rec, which has clicks and no buys.
# Put its two files beside this one, and in this folder run:
#
#     tasa compare --config sample.yaml --home .tasa-sample

sources:
  clicks:
    paths: [yoochoose-clicks-100k_train_full.txt, yoochoose-clicks-100k_test.txt]
    user_column: SessionId
    time_column: Time
    activity_column: ItemId

vocabulary:
  min_events: 6
  min_users: 1

model:
  dimensions: 100
  max_events: 100
  epochs: 10
  patience: 10
  batch_size: 32
  loss: equation-13
