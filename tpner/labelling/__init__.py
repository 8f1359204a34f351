"""`tpner label`: labelling in the browser, with the model in the loop."""
