# For jobs/reproduce.py --config: what two CPU cores can train. docs/results.md has its scores.
samlm: {epochs: 3, finetune_epochs: 0.2, dev_rows: 400}
racoln: &small
  {max_words: 2000, embedding: 64, content_width: 256, style_width: 48, classifier_width: 48,
   classifier_epochs: 1.5, batch_size: 128, warmup_epochs: 2.5, learning_rate: 0.003, epochs: 0.5,
   transfer_rate: 0.003, decay: true, dropout: 0, dev_rows: 400,
   tau: 0.1,  # the paper gives none. At 0.4, reverse attention leaves most style words legible
   lambda_style: 35}  # so short a run is far from 85% at the paper's 1
snli:
  samlm: &narrow
    {width: 128, feedforward: 512, learning_rate: 0.001, classifier_width: 64, dev_rows: 400}
variants:
  samlm: {<<: *narrow, max_words: 3000, epochs: 1.5, finetune_epochs: 0.1, classifier_epochs: 1}
amazon:
  samlm: {<<: *narrow, max_words: 4000, epochs: 3, finetune_epochs: 0.2}
imdb:
  samlm: {<<: *narrow, max_words: 4000, epochs: 8, finetune_epochs: 0.5}
  racoln:
    {<<: *small, content_width: 160, batch_size: 64, warmup_epochs: 5, epochs: 1,
     classifier_epochs: 3, tau: 0.4, lambda_style: 12}
