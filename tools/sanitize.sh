# Running the library under sanitizers, and measuring coverage. Sourced by ./dev.

command_sanitize() {
    need "${TEST_PACKAGES[@]}" libpng-dev
    # Checks by call, and none for scopes: otherwise the inlined kernels take minutes to compile.
    local flags='-g1 -fsanitize=float-cast-overflow -fno-sanitize-recover=all'
    flags+=' --param=asan-instrumentation-with-call-threshold=0 -fno-sanitize-address-use-after-scope'
    configure build-sanitize -Dtests=enabled -Dexamples=enabled -Dbenchmarks=disabled \
        -Db_sanitize=address,undefined -Doptimization=1 -Dwerror=false "-Dc_args=$flags" \
        "-Dbackends=portable,$(widest_backend)"
    ASAN_OPTIONS=abort_on_error=1:allocator_may_return_null=1 PK_TEST_QUICK=1 \
        run_tests build-sanitize
}

# build_with_sanitizer PROGRAM SANITIZERS FLAGS BACKENDS: builds tests/PROGRAM in build-PROGRAM.
build_with_sanitizer() {
    configure_clang "build-$1" "-g1 -Wno-pass-failed $3" "-Db_sanitize=$2" "-Dbackends=$4" -Db_lundef=false \
        -Doptimization=1 -Dtests=disabled -Dexamples=disabled -Dbenchmarks=disabled
    build "build-$1" "tests/$1"
    export OMP_WAIT_POLICY=passive ASAN_SYMBOLIZER_PATH=/usr/bin/llvm-symbolizer-19
}

# With a number of seconds, it goes on from the corpus of earlier runs. Without, it makes a short
# run from a fixed seed. With a file, it repeats that input.
command_fuzz() (
    has_clang || exit 0
    local flags='-fsanitize=fuzzer-no-link,float-cast-overflow -fno-sanitize-recover=all'
    flags+=' -fno-sanitize-coverage=trace-cmp -fsanitize-address-outline-instrumentation'
    flags+=' -fno-sanitize-address-use-after-scope'
    build_with_sanitizer fuzz address,undefined "$flags" "portable,$(widest_backend)"
    local options=(-max_len=256 -len_control=0 -timeout=60 -rss_limit_mb=4096 -verbosity=0 -use_cmp=0 -detect_leaks=0 -use_memmem=0
        -entropic_scale_per_exec_time=1 -print_funcs=0 -print_final_stats=1 -artifact_prefix=build-fuzz/)
    if (($# == 0)); then
        build-fuzz/tests/fuzz "${options[@]}" -seed=1 -runs=5000
    elif [[ $1 == *[!0-9]* ]]; then
        run_here build-fuzz/tests/fuzz "$1"
    else
        mkdir -p "$cache/corpus"
        build-fuzz/tests/fuzz "${options[@]}" "-max_total_time=$1" "$cache/corpus"
    fi
)

# LLVM's runtime tells ThreadSanitizer about OpenMP's barriers, which libgomp does not.
command_races() (
    has_clang || exit 0
    build_with_sanitizer races thread '' "$(widest_backend)"
    TSAN_OPTIONS=ignore_noninstrumented_modules=1:halt_on_error=1 build-races/tests/races
    say "ThreadSanitizer finds no race in any operator"
)

command_coverage() {
    need "${TEST_PACKAGES[@]}"
    python_tools gcovr gcovr==8.2
    CC=gcc configure build-coverage -Db_coverage=true -Doptimization=0 -Dwerror=false \
        -Dtests=enabled -Dexamples=disabled -Dbenchmarks=disabled "-Dbackends=portable,$(widest_backend)"
    find build-coverage -name '*.gcda' -delete
    run_tests build-coverage "$@"
    # Threads share the counters, so some counts are nonsense; only 0 or not matters here.
    gcovr --filter src/ --filter simd/ --gcov-ignore-parse-errors all --merge-mode-functions merge-use-line-min \
        -j "$(nproc)" build-coverage/src
}
