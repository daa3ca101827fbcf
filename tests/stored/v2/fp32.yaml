dtype: float32
