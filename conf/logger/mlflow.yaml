csv: true
mlflow:
  _target_: lightning.pytorch.loggers.MLFlowLogger
  experiment_name: chordnet
  tracking_uri: sqlite:///${output}/mlflow.db
  artifact_location: ${output}/artifacts
