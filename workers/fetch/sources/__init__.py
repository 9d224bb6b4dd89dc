"""One module for each kind of handle or URI; `registry` lists them."""
