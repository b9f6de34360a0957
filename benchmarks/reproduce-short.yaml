# The papers' architectures and losses on a shorter schedule, for jobs/reproduce.py --config.
# These schedules are untried.
samlm: {epochs: 5, dev_rows: 500}
racoln: &racoln {epochs: 8, transfer_rate: 0.0025, decay: true, dropout: 0.1, classifier_epochs: 1, dev_rows: 500}
snli: {}
imdb:
  racoln: {<<: *racoln, epochs: 30}
