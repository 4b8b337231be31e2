<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="opconform" tests="1" failures="1" errors="0">
  <testsuite name="kernels.py" tests="1" failures="1" errors="0" skipped="0">
    <properties>
      <property name="seed" value="0" />
      <property name="numpy" value="2.4.6" />
    </properties>
    <testcase classname="kernels.py" name="replication_pad1d" time="0">
      <failure message="a valid case is refused: ValueError: a crop of 2 is too long; the two sides of each pad or crop are swapped" type="refuses-valid">replication_pad1d on kernels.py: a valid case is refused: ValueError: a crop of 2 is too long
  fails     30 cases: any layout, only with a negative padding, any dtype
  smallest  replication_pad1d(float32[1, 1, 1], padding=[-2, 2])

  input[0, 0, 0]
   1

  hint      If that is by design, declare it: DOMAIN = {"replication_pad1d": {"padding": {"min": 0}}}
  case      ./cases/replication_pad1d-refuses-valid-e314b0-cb3c0d.json
  repro     ./repros/replication_pad1d-refuses-valid-e314b0-cb3c0d.py

replication_pad1d on kernels.py: the two sides of each pad or crop are swapped
  fails     190 cases: any layout, any dtype
  smallest  replication_pad1d(float32[1, 2], padding=[0, -1])
  seen      1 of 1 elements of output wrong
  wrong     output[0, 0] is 2 (0x40000000), expected 1 (0x3f800000)
            the oracle reads input[0, 0] = 1
            what came back is input[0, 1]

  input[0, :]    expected output[0, 0]    got[0, 0]
  [1] 2          *1*                      *2*
  [read by the first wrong element]  *wrong*

  case      ./cases/replication_pad1d-pad-sides-swapped-f74f18-f57574.json
  repro     ./repros/replication_pad1d-pad-sides-swapped-f74f18-f57574.py</failure>
    </testcase>
  </testsuite>
</testsuites>
