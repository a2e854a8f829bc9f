# @package _global_
dataset:
  _target_: flowuq.datamodules.sources.sst.SeaSurfaceTemperature
  path: null    # a folder that holds NOAA's three files; null downloads them once, to the cache
  url: https://downloads.psl.noaa.gov/Datasets/noaa.oisst.v2/
  retries: 3    # further attempts at a download that fails
  weeks: 1914   # the most to use, from 1981-10-29; null uses all
sensors:
  count: 10
  placement: listed
  points:
    - {lat: -30.5, lon: 90.5}
    - {lat: 49.5, lon: 170.5}
    - {lat: 29.5, lon: 230.5}
    - {lat: 39.5, lon: 305.5}
    - {lat: 34.5, lon: 325.5}
    - {lat: 37.5, lon: 345.5}
    - {lat: -10.5, lon: 345.5}
    - {lat: -12.5, lon: 350.5}
    - {lat: -20.5, lon: 348.5}
    - {lat: -35.5, lon: 335.5}
  probe: {lat: 25.5, lon: 160.5}
split:
  test: 874
