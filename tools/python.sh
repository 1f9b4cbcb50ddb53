# Testing the Python package. Sourced by ./dev.

has_recent_python() { python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; }

python_option() {
    if has_recent_python; then
        need python3-dev
        echo -Dpython=true
    else
        echo -Dpython=false
    fi
}

# Makes the working tree's package importable, with the library that the C tests already built.
stage_package() {
    local site=$root/build-dev/site
    configure_tests
    build build-dev python/_core.abi3.so
    rm -rf "$site"
    mkdir "$site"
    cp -r python/pointkern "$site"
    cp build-dev/python/_core.abi3.so "$site/pointkern"
    export PYTHONPATH=$site
}

# Sets torch_python to an interpreter with PyTorch, pytest and Dask. PyPI's PyTorch brings
# gigabytes of CUDA, so it is never installed unasked.
find_torch() {
    local folder=$cache/torch packages=(python=3.12 pytorch-cpu nomkl pytest dask-core distributed)
    torch_python=${POINTKERN_PYTHON:-$folder/bin/python}
    [[ ${POINTKERN_PYTHON:-} || $(cat "$folder/requirements" 2>/dev/null) == "${packages[*]}" ]] &&
        return
    if ! command -v micromamba >/dev/null; then
        skip "PyTorch: install micromamba, or set POINTKERN_PYTHON to a Python that has torch," \
            "pytest and dask[distributed]"
        return 1
    fi
    local create=(micromamba create --yes --quiet --prefix "$folder" -c conda-forge "${packages[@]}")
    rm -rf "$folder"
    if [[ $(uname -m) != x86_64 ]] && ! "${create[@]}" --dry-run >/dev/null 2>&1; then
        skip "PyTorch: conda-forge has none here for $(uname -m)"
        return 1
    fi
    say "installing ${packages[*]} into ${folder#"$root/"}"
    quietly "${create[@]}"
    echo "${packages[*]}" >"$folder/requirements"
}

needs_recent_python() {
    has_recent_python && return
    skip "the Python package needs Python 3.11"
    return 1
}

numpy_tools() { python_tools numpy numpy pytest build matplotlib; }

python_numpy() (
    needs_recent_python || exit 0
    stage_package
    numpy_tools
    build build-dev peers
    PEERS_BUILD=$root/build-dev python -m pytest python/tests/numpy_layer bench/peers/test_harness.py
)

python_torch() (
    needs_recent_python && find_torch || exit 0
    need g++ # for torch.compile
    stage_package
    # PyTorch would otherwise reuse backward graphs that it compiled from older sources.
    TORCHINDUCTOR_CACHE_DIR=$PYTHONPATH/inductor "$torch_python" -m pytest python/tests/torch_layer
)

python_bench() (
    needs_recent_python || exit 0
    stage_package
    if ! find_torch; then
        numpy_tools
        torch_python=python
    fi
    "$torch_python" python/tests/overhead.py
)

# The last commit as an sdist, that as a wheel, and the wheel's tests in a clean environment outside
# the checkout. One backend is enough to show that the parts fit.
python_package() (
    needs_recent_python || exit 0
    need "${BUILD_PACKAGES[@]}" python3-dev git
    numpy_tools
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    quietly python -m build --outdir "$folder" -Csetup-args=-Dbackends=portable
    python3 -m venv --without-pip "$folder/clean"
    quietly pip --python "$folder/clean/bin/python" install "$folder"/*-abi3-*.whl pytest
    cd "$folder" || exit
    clean/bin/python -m pytest "$root/python/tests/"{installed,numpy_layer}
)

# The wheel compiles while PyTorch downloads and its tests run. Only one of the two may use apt.
python_beside_package() {
    local log=$cache/python-package.log
    need "${TEST_PACKAGES[@]}" libpng-dev python3-dev python3-venv git g++
    mkdir -p "$cache"
    python_package >"$log" 2>&1 &
    local package=$!
    trap wait EXIT
    python_torch
    wait "$package" || fail "$(cat "$log")"
    cat "$log"
}
