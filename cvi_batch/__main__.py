from cvi_batch.cli import app

app(prog_name="cvi-batch")
