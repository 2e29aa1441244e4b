#include "export/tables.h"

const char table_views[] =
    "CREATE VIEW launch_details AS -- launches, with their names\n"
    "  SELECT l.*, k.name, k.kind, r.label AS range_label, o.label AS line_label,\n"
    "         s.grid_x, s.grid_y, s.grid_z, s.block_x, s.block_y, s.block_z\n"
    "  FROM launches l JOIN kernels k ON k.id = l.kernel_id JOIN shapes s ON s.id = l.shape_id\n"
    "  LEFT JOIN paths r ON r.id = l.range_path LEFT JOIN paths o ON o.id = l.line_path;\n"

    "CREATE VIEW kernel_summary AS -- the rows of kerntap report, with their names\n"
    "  SELECT k.name, s.* FROM kernel_stats s JOIN kernels k ON k.id = s.kernel_id ORDER BY s.time_share DESC;\n"

    "CREATE VIEW range_summary AS -- each range's kernels, with those of the ranges inside it\n"
    "  WITH RECURSIVE inside(path_id, launches, total_ns) AS (\n"
    "    SELECT l.range_path, count(*), sum(l.duration_ns) FROM launches l\n"
    "    WHERE l.kernel_id IN (SELECT id FROM kernels WHERE kind = 'kernel') GROUP BY l.range_path\n"
    "    UNION ALL SELECT p.parent_id, i.launches, i.total_ns FROM inside i JOIN paths p ON p.id = i.path_id)\n"
    "  SELECT p.id AS range_path, p.label, p.depth, sum(i.launches) AS launches, sum(i.total_ns) AS total_ns\n"
    "  FROM inside i JOIN paths p ON p.id = i.path_id GROUP BY p.id, p.label, p.depth ORDER BY 5 DESC;\n"

    "CREATE VIEW line_summary AS -- the kernels of each line in the user's own code\n"
    "  SELECT p.file, p.line, p.name, count(*) AS launches, sum(l.duration_ns) AS total_ns\n"
    "  FROM launches l JOIN paths p ON p.id = l.line_path\n"
    "  WHERE l.kernel_id IN (SELECT id FROM kernels WHERE kind = 'kernel')\n"
    "  GROUP BY p.file, p.line, p.name ORDER BY 5 DESC;\n"

    "CREATE VIEW function_summary AS -- each function's own CPU samples, with those of what was inlined into it\n"
    "  WITH RECURSIVE hit(frame_id, samples, self_ns) AS (\n"
    "    SELECT frame_id, count(*), sum(period_ns) FROM cpu_samples GROUP BY frame_id\n"
    "    UNION ALL SELECT f.parent_id, h.samples, h.self_ns FROM hit h JOIN cpu_frames f ON f.id = h.frame_id\n"
    "    WHERE f.is_inlined = 1)\n"
    "  SELECT f.name, f.module, f.is_jit, sum(h.samples) AS samples, sum(h.self_ns) AS self_ns\n"
    "  FROM hit h JOIN cpu_frames f ON f.id = h.frame_id WHERE f.is_inlined = 0\n"
    "  GROUP BY f.name, f.module, f.is_jit ORDER BY 5 DESC;\n";
