# For jobs/reproduce.py --config: what two CPU cores can train. docs/results.md has its scores.
samlm: {epochs: 3, finetune_epochs: 0.2, dev_rows: 400}
racoln:
  {max_words: 2000, embedding: 64, content_width: 160, style_width: 48, classifier_width: 48,
   classifier_epochs: 0.5, batch_size: 64, warmup_epochs: 1, learning_rate: 0.003, epochs: 0.3,
   transfer_rate: 0.003, decay: true, dropout: 0, dev_rows: 400,
   lambda_style: 12}  # so short a run has a dev accuracy of 82 at 5, and under 60 at the paper's 1
snli:
  samlm: {width: 128, feedforward: 512, learning_rate: 0.001, classifier_width: 64, dev_rows: 400}
