"""SA-MLM: On Text Style Transfer via Style-Aware Masked Language Models (2023)."""
