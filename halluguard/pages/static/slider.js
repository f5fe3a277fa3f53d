// The threshold slider of an evaluation. It shows figures that were worked out when the page was written.
const slider = document.getElementById("threshold");

if (slider) {
  const readings = JSON.parse(slider.dataset.readings);
  const markers = [...document.querySelectorAll(".marker")].map((dot) => [dot, JSON.parse(dot.dataset.points)]);

  const move = () => {
    const reading = readings[slider.value];
    slider.ariaValueText = reading.threshold;
    for (const output of document.querySelectorAll("[data-reading]")) {
      output.textContent = reading[output.dataset.reading];
    }
    for (const [dot, points] of markers) {
      const point = points[slider.value];
      dot.setAttribute("visibility", point ? "visible" : "hidden");
      if (point) [dot.cx.baseVal.value, dot.cy.baseVal.value] = point;
    }
  };

  slider.addEventListener("input", move);
  slider.disabled = false;
  move();
}
