# Each target installs what it needs; see scripts/in-qgis.
PYTHON = scripts/in-qgis python

.PHONY: demo test lint zip bench bench-quality bench-sweeps checkpoints

demo:
	$(PYTHON) -m scripts.demo build/demo

test:
	$(PYTHON) -m pytest

lint:
	BANDFUSION_QGIS=conda scripts/in-qgis scripts/lint

zip:
	python3 -m scripts.build_zip dist/bandfusion.zip

bench:
	$(PYTHON) -m pip install -q orthority torchmetrics
	$(PYTHON) -m benchmarks.speed $(ONLY)

bench-quality:
	$(PYTHON) -m benchmarks.accuracy $(ONLY)

bench-sweeps:
	$(PYTHON) -m benchmarks.sweeps docs/images/sweeps.png

checkpoints:
	$(PYTHON) -m scripts.train $(BANDFUSION_DATA)/pan/train resources/checkpoints/dccnp.npz --model dccnp
	$(PYTHON) -m scripts.train $(BANDFUSION_DATA)/pan/train resources/checkpoints/fast.npz --model fast
