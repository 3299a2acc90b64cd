"""What CI also tests under the oldest and the newest libraries. `conftest.py` marks it `version_sensitive`."""

# Models of the zoo whose libraries have changed how they store, or predict with, what these use.
MODELS = [
    "xgboost booster",
    "xgboost categories",
    "xgboost dart",
    "xgboost vector leaves",
    "xgboost gamma",
    "lightgbm categories",
    "lightgbm multiclass",
    "catboost categories",
    "catboost target statistics",
    "hgb categories",
    "gb multiclass",
    "forest",
    "pipeline nested",
    "pipeline target encoder",
    "isotonic multiclass",
    "sigmoid",
    "tuned threshold",
    "logistic multiclass",
]
# Quick tests that lean on a library's file formats, or on its way of reading and writing tables.
PATHS = [
    "tests/persistence/test_model_files.py",
    "tests/persistence/test_released_files.py",
    "tests/readers/test_refusals.py",
    "tests/tables/",
]
