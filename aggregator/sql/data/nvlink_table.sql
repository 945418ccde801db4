-- One row for each SKU whose number of NVLinks is known. Those of a bridged card end in a connector
-- on its edge, so it may rightly have none active.
CREATE VIEW nvlink_table AS
FROM (VALUES
    ('A100-SXM4-40GB', 12, false),
    ('A100-SXM4-80GB', 12, false),
    ('A100-PCIe-40GB', 12, true),
    ('A100-PCIe-80GB', 12, true),
    ('A800-SXM4-80GB', 8, false),
    ('H100-SXM', 18, false),
    ('H200-SXM', 18, false),
    ('B200', 18, false)
) AS known (sku, sku_nvlinks, is_bridged);
