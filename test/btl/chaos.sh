#!/bin/sh
# The contract on the chaos BTL, in each shape that a real transport has.
exec timeout 300 ./btl-contract --gtest_brief=1 \
    chaos:rails=messages:seed=1:expect=messages \
    chaos:rails=software:seed=2:wait_descriptor=1:expect=put,get,sleep \
    chaos:rails=hardware,hardware:seed=3:wait_descriptor=1:devices=2:expect=hardware_atomics,sleep \
    chaos:rails=inline:seed=4:expect=hardware_put \
    chaos:rails=data,messages:calm=1:expect=messages,hardware_put,needs_local_region
