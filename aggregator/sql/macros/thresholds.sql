-- The thresholds of the rules. docs/findings.md explains them. A loss is a share: 0.02 is 2%.

-- A series' level is the middle of its first five results. Its noise comes from the first ten.
CREATE MACRO level_results() AS 5;
CREATE MACRO noise_results() AS 10;
-- With fewer earlier results, or fewer steps between results, a series has no limit yet.
CREATE MACRO fewest_earlier_results() AS 3;
CREATE MACRO fewest_noise_steps() AS 4;
-- An early result under this share of the best was slowed by a fault, and sets no level.
CREATE MACRO collapse_share() AS 0.65;
-- A gain raises the level if it is larger than a cold room's, and this many results reach it.
CREATE MACRO lasting_gain() AS 0.05;
CREATE MACRO lasting_results() AS 8;
-- How many of a series' latest results are judged.
CREATE MACRO recent_results() AS 14;
-- A card may lose this much in another slot, where it has other cooling, and still keep its level.
-- A host copy is the slot's more than the card's, and slots differ eightfold.
CREATE MACRO move_allowance(op) AS if(op = 'host-copy', 0.90, 0.10);

-- A series' standard deviation, from the steps between successive results, so that neither a fall
-- nor a drift passes for noise. With normal noise, 60% of steps are under 1.19 deviations.
CREATE MACRO noise_of(step) AS quantile_disc(step, 0.6) / 1.19;
-- By chance, under one series in a hundred is this much steadier in its first five results.
CREATE MACRO most_noise_growth() AS 5;

-- A limit is a number of deviations, and at least `smallest`. A deviation from few samples is
-- uncertain, so the number is then larger. A limit is at most 20%, or 3 deviations if that is more.
CREATE MACRO slowdown_limit(deviation, deviations, smallest) AS
CASE
    WHEN deviations * deviation > 0.20 THEN greatest(0.20, 3 * deviation)
    ELSE greatest(smallest, deviations * deviation)
END;
CREATE MACRO history_limit(noise, steps) AS slowdown_limit(noise, 5 + 30 / steps, 0.02);
CREATE MACRO peer_limit_of(deviation, peers) AS
slowdown_limit(deviation, 4 + 16 / peers, 0.03 + 0.20 / peers);
-- Other work on a host slows its copies, so only a large loss counts there. A link that has lost
-- half its lanes, or a generation, loses half.
CREATE MACRO least_limit_of(op) AS if(op = 'host-copy', 0.30, 0);
-- A card that its slot alone powers, such as an L4, runs at about half its top clock. How far it
-- gets on so little power varies more from chip to chip.
CREATE MACRO least_peer_limit_of(power_limit_w) AS if(power_limit_w <= 75, 0.15, 0);
-- These stand in where nothing shows the noise: for a cohort or an accepted rate, and in `compare`.
CREATE MACRO assumed_limit() AS 0.04;
CREATE MACRO assumed_pair_limit() AS 0.05;

-- The middle of several cases, or of several results, is steadier than one result. So it is held to
-- this share of the limit.
CREATE MACRO combined_share() AS 0.625;
CREATE MACRO fewest_combined_cases() AS 3;
CREATE MACRO combined_results() AS 5;
-- A slow series recovers only within this share of the limit, so that it does not come and go.
CREATE MACRO recovery_share() AS 0.5;

-- Chance explains a dip of under 25% in two of a device's cases, and in one more for each 50 that
-- it ran. It never explains more than a quarter of them.
CREATE MACRO is_chance_dip(slow_cases, cases, loss) AS
loss < 0.25 AND greatest(1, slow_cases) <= least(2 + cases / 50, cases / 4);
-- Among hundreds of cases, chance also makes a few dip more than once.
CREATE MACRO chance_repeats(cases) AS cases // 200;

-- A fault comes and goes if this many recent results show it. It ends after this many good ones.
CREATE MACRO intermittent_results() AS 3;
CREATE MACRO recovery_results() AS 5;

-- The loss that warmth explains: 0.4% a degree. Sensors jitter by a degree, and no room gains 15.
CREATE MACRO largest_heat_allowance() AS 0.035;
CREATE MACRO heat_allowance_for(degrees) AS
if(degrees BETWEEN 1.5 AND 15, least(0.004 * degrees, largest_heat_allowance()), 0);

CREATE MACRO fewest_like_devices() AS 3;
-- A cohort slowed together if half of its devices lost this share of the limit.
CREATE MACRO cohort_share() AS 0.75;
-- With no past to show the noise, the devices' losses must agree with each other.
CREATE MACRO agreement_limit(deviation, devices) AS (5 + 20 / devices) * deviation / sqrt(devices);
-- A device is among them if it lost this share of what the middle one did.
CREATE MACRO member_share() AS 0.6;

-- A peer is sound within this share of the fastest tenth.
CREATE MACRO sound_peer_share() AS 0.92;
-- If the middle device is under this share of the fastest tenth, then most devices are slow.
CREATE MACRO slow_majority_share() AS 0.93;
-- The single fastest device may be lucky, so in a small group it counts at this share of its rate.
CREATE MACRO lone_best_share() AS 0.80;

-- A level that is carried over to a new kernel is less certain, the more so with few devices.
CREATE MACRO carry_allowance(devices) AS if(devices >= fewest_like_devices(), 0.01, 0.03);
-- A new kernel that costs every device this much fails them, as the cards may be the cause.
CREATE MACRO failing_kernel_loss() AS 0.25;

-- Against a reference rate. An audited case, such as a burn, reads each output back, which takes
-- time. A short run on one card is a rough figure, and that of another matrix kernel is rougher.
CREATE MACRO reference_limit(is_strong, is_audited, is_like_code) AS
CASE WHEN is_strong AND NOT is_audited THEN 0.15 WHEN is_like_code THEN 0.25 ELSE 0.40 END;
-- Tuned code under this share of even a rough figure fails.
CREATE MACRO least_reference_share() AS 0.5;
CREATE MACRO least_pct_of_peak() AS 10;

-- A sound copy reaches 0.75 to 0.87 of its link's rate, or 0.39 behind an older switch.
CREATE MACRO least_link_share() AS 0.25;

-- Health.
CREATE MACRO most_rows_remapped_for_corrected() AS 10;
CREATE MACRO most_corrected_in_a_case() AS 1000;
CREATE MACRO most_uncorrected_in_a_life() AS 20;
-- DCGM warns of more replays than the first, and its diagnostic fails more than the second.
CREATE MACRO usual_replays_a_minute(pcie_gen) AS if(pcie_gen >= 5, 31, 16);
CREATE MACRO most_replays_a_minute() AS 80;
CREATE MACRO rare_share() AS 0.05;
CREATE MACRO narrowest_wired_link() AS 8;
-- Among fewer cards of a node, one with a lesser link may only have another kind of slot.
CREATE MACRO fewest_cards_on_a_node() AS 4;
-- A logged event's time is reckoned by its node's clock, so it moves when that is set.
CREATE MACRO clock_step_s() AS 60;

-- Under a large matrix product, a sound card runs at its power limit or near its top clock.
-- NULL means that the result cannot tell: in a short window, sensors may still show the idle card.
CREATE MACRO least_load_share() AS 0.7;
CREATE MACRO is_clock_low_in(
    clock_mhz, top_clock_mhz, power_w, power_limit_w, m, n, k, window_s
) AS CASE
    WHEN top_clock_mhz > 0 AND least(m, n, k) >= 4096 AND coalesce(window_s >= 1, true) THEN
        clock_mhz < least_load_share() * top_clock_mhz
            AND power_w < least_load_share() * power_limit_w
END;
-- A sound H100 raises `sw_thermal` for a moment now and then, at 76 °C or less.
CREATE MACRO is_throttled_hot(throttle_reasons, temperature_c, memory_temperature_c) AS
list_contains(throttle_reasons, 'sw_thermal')
    AND (temperature_c >= 80 OR memory_temperature_c >= 90);
-- A short burn that stays cool does not show that a long one would, and gives NULL.
CREATE MACRO is_hot_burn(burn_s, throttle_reasons, temperature_c, memory_temperature_c) AS CASE
    WHEN burn_s IS NULL OR throttle_reasons IS NULL OR temperature_c IS NULL THEN NULL
    WHEN is_throttled_hot(throttle_reasons, temperature_c, memory_temperature_c) THEN true
    WHEN burn_s >= 60 THEN false
END;
CREATE MACRO is_capped(power_limit_w, usual_w) AS power_limit_w < 0.98 * usual_w;

-- Links. On sound nodes, copies over like NVLinks lie within 8% of each other, and pairs of nodes
-- within 11%. Whatever goes through the host shares it with other work.
CREATE MACRO link_limit(scope, link_kind) AS CASE
    WHEN scope IN ('pair', 'group') THEN if(link_kind = 'socket', 0.40, 0.20)
    WHEN link_kind IN ('nvlink', 'xgmi') THEN 0.12
    WHEN link_kind = 'pcie' AND scope = 'path' THEN 0.15
    ELSE 0.40
END;
-- A sound host with half the lanes, or an older generation, reaches half the rate.
CREATE MACRO host_limit(is_wired_alike) AS if(is_wired_alike, 0.40, 0.60);
-- A reference comes from another program, and another version of NCCL.
CREATE MACRO link_reference_limit() AS 0.25;
-- In a split fleet most pairs are slow, so the level is that of the fastest tenth.
CREATE MACRO sound_quantile() AS 0.9;
-- A like node's pass speaks for a test for this long.
CREATE MACRO like_node_age() AS INTERVAL 7 DAYS;
