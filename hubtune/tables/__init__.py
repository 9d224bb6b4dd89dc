"""The one table reader, for training and for `hubtune predict`."""
