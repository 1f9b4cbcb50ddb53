# Setting up the libraries that bench/peers compares with. Sourced by ./dev.

# PyPI's PyTorch brings gigabytes of CUDA, and its mmcv compiles for an hour.
CONDA_PEERS=(pytorch-cpu 'mmcv=2.2.0=cpu*')
PYPI_PEERS=(matplotlib fpsample opencv-python-headless powerboxes pykdtree spconv)

# Prints the name of a Python that the package runs on. Ubuntu 22.04, as on a Jetson, has 3.10 as
# python3, but offers 3.11.
recent_python() {
    if has_recent_python; then
        need python3-dev python3-venv
        echo python3
    elif obtainable python3.11-dev python3.11-venv; then
        need python3.11-dev python3.11-venv
        echo python3.11
    else
        fail "the comparison needs Python 3.11 or later, or micromamba to install one"
    fi
}

# One that fails to install is left out here, and named under the table.
install_peers() {
    local folder=$1 wanted="${CONDA_PEERS[*]} ${PYPI_PEERS[*]}" package python
    local conda=(--yes --quiet --prefix "$folder" -c conda-forge python=3.11 pip nomkl)
    [[ $(cat "$folder/requirements" 2>/dev/null) == "$wanted" ]] && return
    say "installing the peers into ${folder#"$root/"}; delete that folder to do it again"
    rm -rf "$folder"
    if ! command -v micromamba >/dev/null; then
        skip "${CONDA_PEERS[*]}: they come from conda-forge, through micromamba"
    elif ! micromamba create "${conda[@]}" "${CONDA_PEERS[@]}" >&2; then
        skip "${CONDA_PEERS[*]}: micromamba could not install them together"
        micromamba create "${conda[@]}" pytorch-cpu >&2 || micromamba create "${conda[@]}" >&2 || true
    fi
    if [[ ! -x $folder/bin/python ]]; then
        python=$(recent_python)
        "$python" -m venv --clear "$folder"
    fi
    export PIP_ROOT_USER_ACTION=ignore # it takes a conda environment for the system's
    local pip=("$folder/bin/python" -m pip install --quiet --disable-pip-version-check)
    quietly "${pip[@]}" numpy
    for package in "${PYPI_PEERS[@]}"; do
        "${pip[@]}" "$package" >&2 || skip "$package: pip could not install it"
    done
    echo "$wanted" >"$folder/requirements"
}

compare_with_peers() {
    local folder=$cache/peers
    need "${BUILD_PACKAGES[@]}"
    if obtainable g++ libnanoflann-dev; then need g++ libnanoflann-dev; fi
    install_peers "$folder"
    printf "[binaries]\npython = '%s'\n" "$folder/bin/python" >"$folder/meson.ini"
    configure build-peers --native-file "$folder/meson.ini" -Dpython=true -Dtests=disabled \
        "-Dbackends=$(widest_backend)"
    build build-peers python/_core.abi3.so peers
    cd "$caller" || exit
    PYTHONPATH=$root/bench exec "$folder/bin/python" -P -m peers --build "$root/build-peers" "$@"
}
