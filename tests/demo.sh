#!/usr/bin/env bash
# The demo, as a user runs it. usage: demo.sh DEMO
set -euo pipefail
demo=$(realpath "$1")
data=${POINTKERN_DATA:+$(realpath "$POINTKERN_DATA")}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

# expect STATUS WORDS ARGUMENT...
expect() {
    local output status=0
    output=$("$demo" "${@:3}" 2>&1) || status=$?
    if [[ $status != "$1" || $output != *"$2"* ]]; then
        printf 'demo %s: expected status %s and "%s", got status %s and:\n%s\n' \
            "${*:3}" "$1" "$2" "$status" "$output"
        exit 1
    fi
}

with_boxes() {
    printf '%b' "$3" >boxes.txt
    expect "$1" "$2" points.bin --columns 3 --boxes boxes.txt
}

expect 0 'the proposals are jittered' --picture street.png
[[ $(head -c 4 street.png | tail -c 3) == PNG ]]

# The points (0, 0, 0), (0.5, 0, 0), (8, 0, 0) and (NaN, 0, 0).
zero='\0\0\0\0'
printf '%b' "$zero$zero$zero\0\0\0\x3f$zero$zero\0\0\0\x41$zero$zero\0\0\xc0\x7f$zero$zero" >points.bin
expect 0 '3 farthest points' points.bin --columns 3 --backend auto --threads 2

counts=$'points per box: 2 1\n'
with_boxes 0 "$counts" '0 0 0 2 1 1 0 Car\n8 0 0 1 1 1 0.5 Traffic cone'
with_boxes 0 "$counts" '\xef\xbb\xbf\r\n# labels\r\n  0  0 0 2 1 1 0\r\n\r\n8 0 0 1 1 1 5e-1\r\n'
with_boxes 0 "$counts" '0\t0\t0\t2\t1\t1\t0\r8\t0\t0\t1\t1\t1\t0.5\r'
with_boxes 0 "$counts" 'x,y,z,dx,dy,dz,yaw,class\n0, 0, 0, 2, 1, 1, 0,Car\n,,,,,,,\n8,0,0,1,1,1,0.5,\n'
with_boxes 0 "$counts" '"X";"Y";"Z";"L";"W";"H";"Yaw"\n0;0;0;2;1;1;0\n"8";0;0;1;1;1;0.5\n'
with_boxes 0 'No labels' '\n'
with_boxes 1 'boxes.txt:2: only 6 of the 7' '0 0 0 2 1 1 0\n8 0 0 1 1 1\n'
with_boxes 1 'boxes.txt:1: x is "Car"' 'Car 0 0 0 2 1 1 0\n'
with_boxes 1 'boxes.txt:1: z is ""' '0,0,,2,1,1,0,3\n'
with_boxes 1 'with decimal points' '0,5;0;0;2;1;1;0\n'
with_boxes 1 'yaw is "nan"' '0 0 0 2 1 1 nan\n'
with_boxes 1 'dy is negative' '0 0 0 2 -1 1 0\n'
with_boxes 1 'a box is x y z dx dy dz yaw' 'x y z w l h yaw\n0 0 0 2 1 1 0\n'
with_boxes 1 'not UTF-8' '\xff\xfe0\0 \0'

head -c 46 points.bin >cut.bin
printf '# .PCD v0.7\nVERSION 0.7\n' >cloud.pcd
printf 'ply\nformat a' >cloud.ply
printf '1.0 2.0 3.0\n4.0 5.0 6.0\n' >cloud.xyz
: >empty.bin
expect 1 'is truncated' cut.bin --columns 3
expect 1 'is a PCD file' cloud.pcd --columns 3
expect 1 'is a PLY file' cloud.ply --columns 3
expect 1 'is a text file' cloud.xyz --columns 3
expect 1 'is empty' empty.bin --columns 3
expect 1 'absent.bin: ' absent.bin --columns 3
expect 1 'cannot write' points.bin --columns 3 --picture absent/picture.png
expect 1 'pk_create: ' points.bin --columns 3 --device 99
expect 2 'give --columns' points.bin
expect 2 'from 3 to' points.bin --columns 2

if [[ $data ]]; then
    expect 0 'points per box: 6035 1900 1041 659 55 162' "$data/kitti_000008.bin" --columns 4 \
        --boxes "$data/kitti_000008.boxes.txt"
else
    echo '[SKIP] demo on a real scan: POINTKERN_DATA is not set'
fi
