# Each target installs what it needs; see scripts/in-qgis, in-old-stack and in-wine.
PYTHON = scripts/in-qgis python
JOBS = 2
# The quick tests that need no QGIS: a run of each method, reading, writing, failing, and the
# examples in the docstrings.
PORTABLE = $(patsubst %,tests/test_%.py,every_method blas tiling unpacking tables outputs overviews \
	failures secrets handles product_readers examples result workers)

.PHONY: demo test test-old-stack test-windows lint zip bench bench-quality bench-alignment papers checkpoints

demo:
	$(PYTHON) -m scripts.demo build/demo

test:
	OMP_NUM_THREADS=1 $(PYTHON) -m pytest -n $(JOBS)

test-old-stack:
	scripts/in-old-stack python -m pytest $(PORTABLE) $(patsubst %,tests/test_%.py,grids products)

test-windows:
	scripts/in-wine -m pytest $(PORTABLE)

lint:
	BANDFUSION_QGIS=conda scripts/in-qgis scripts/lint

zip:
	python3 -m scripts.build_zip dist/bandfusion.zip

bench:
	$(PYTHON) -m pip install -q orthority torchmetrics
	$(PYTHON) -m benchmarks.speed $(ONLY)

bench-quality:
	$(PYTHON) -m pip install -q scikit-learn
	$(PYTHON) -m benchmarks.accuracy $(ONLY)

bench-alignment:
	$(PYTHON) -m pip install -q gefolki
	$(PYTHON) -m benchmarks.alignment $(ONLY)

papers:
	$(PYTHON) -m benchmarks.papers $(ONLY)

checkpoints:
	mkdir -p build
	$(PYTHON) -m scripts.train $(BANDFUSION_DATA) teacher build/teacher.npz
	$(PYTHON) -m scripts.train $(BANDFUSION_DATA) dccnp resources/checkpoints/dccnp.npz --teacher build/teacher.npz
	$(PYTHON) -m scripts.train $(BANDFUSION_DATA) fast resources/checkpoints/fast.npz
	$(PYTHON) -m scripts.train_sentinel2 $(BANDFUSION_DATA)/sentinel2/train teacher build/teacher_sentinel2.npz
	$(PYTHON) -m scripts.train_sentinel2 $(BANDFUSION_DATA)/sentinel2/train sentinel2 resources/checkpoints/sentinel2.npz \
		--teacher build/teacher_sentinel2.npz
	$(PYTHON) -m scripts.calibrate
	for form in ikonos_quickbird pnn msdcnn; do \
		$(PYTHON) -m scripts.train_published $(BANDFUSION_DATA) $$form resources/checkpoints/$$form.npz || exit; \
	done
