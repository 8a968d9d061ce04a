"""The model file: its key table, reader and writer, and the migrations of older versions."""
