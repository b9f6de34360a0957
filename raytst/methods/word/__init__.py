"""The methods that edit word by word: SA-MLM, RACoLN and the editor."""
